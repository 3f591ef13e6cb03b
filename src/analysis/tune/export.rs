//! A tuned policy as settings for other systems, with what each cannot express.

use super::candidate::{BudgetChoice, Candidate};
use crate::units::Time;

pub(crate) struct Export {
    pub(crate) system: &'static str,
    pub(crate) language: &'static str,
    /// The nearest settings; they are the same policy only if there are no gaps.
    pub(crate) text: String,
    pub(crate) gaps: Vec<String>,
}

fn millis(time: Time) -> u64 {
    time.0 / 1_000_000
}

impl Candidate {
    pub(crate) fn exports(&self) -> [Export; 5] {
        [self.grpc(), self.envoy(), self.tenacity(), self.resilience4j(), self.shell()]
    }

    fn gaps(&self, jitters: &[&str], budget: BudgetChoice) -> Vec<String> {
        let jitter = (!jitters.contains(&self.jitter)).then(|| {
            if self.jitter == "none" {
                "waits without jitter".into()
            } else {
                format!("{} jitter", self.jitter)
            }
        });
        let budget = (![BudgetChoice::None, budget].contains(&self.budget))
            .then(|| format!("a {} budget", self.budget.name()));
        jitter.into_iter().chain(budget).filter(|_| self.attempts > 1).collect()
    }

    fn grpc(&self) -> Export {
        let mut gaps = self.gaps(&[], BudgetChoice::Throttle);
        let mut method = serde_json::json!({ "name": [{}] });
        let mut config = serde_json::json!({});
        if self.attempts > 1 {
            gaps.extend((self.attempts > 5).then(|| "more than 5 attempts".into()));
            gaps.extend(self.timeout.map(|_| "a timeout for each attempt".into()));
            method["retryPolicy"] = serde_json::json!({
                "maxAttempts": self.attempts.min(5),
                "initialBackoff": format!("{}s", self.base.seconds()),
                "maxBackoff": format!("{}s", self.cap.seconds()),
                "backoffMultiplier": 2,
                "retryableStatusCodes": ["UNAVAILABLE"],
            });
        } else if let Some(timeout) = self.timeout {
            method["timeout"] = format!("{}s", timeout.seconds()).into();
        }
        config["methodConfig"] = serde_json::json!([method]);
        if self.budget == BudgetChoice::Throttle {
            config["retryThrottling"] = serde_json::json!({ "maxTokens": 10, "tokenRatio": 0.1 });
        }
        Export { system: "gRPC service config", language: "json", text: format!("{config:#}\n"), gaps }
    }

    fn envoy(&self) -> Export {
        let timeout = |key: &str| self.timeout.map(|timeout| format!("{key}: {}s\n", timeout.seconds()));
        let text = if self.attempts == 1 {
            format!("route:\n{}", timeout("  timeout").unwrap_or("  timeout: 0s\n".into()))
        } else {
            // Left alone, a cluster allows only three retries at once.
            let threshold = match self.budget {
                BudgetChoice::Concurrent => {
                    "retry_budget: { budget_percent: { value: 20 }, min_retry_concurrency: 3 }"
                }
                _ => "max_retries: 4294967295",
            };
            format!(
                "route:\n  timeout: 0s\n  retry_policy:\n    retry_on: 5xx\n    num_retries: {}\n{}    \
                 retry_back_off: {{ base_interval: {}s, max_interval: {}s }}\n# In the cluster:\ncircuit_breakers:\n  thresholds:\n  - {threshold}\n",
                self.attempts - 1,
                timeout("    per_try_timeout").unwrap_or_default(),
                self.base.seconds(),
                self.cap.seconds()
            )
        };
        Export {
            system: "Envoy",
            language: "yaml",
            text,
            gaps: self.gaps(&["full"], BudgetChoice::Concurrent),
        }
    }

    fn tenacity(&self) -> Export {
        let (base, cap) = (self.base.seconds(), self.cap.seconds());
        let half = format!("(multiplier={}, max={})", base / 2.0, cap / 2.0);
        let wait = match self.jitter {
            _ if self.attempts == 1 => "wait_none()".into(),
            "none" => format!("wait_exponential(multiplier={base}, max={cap})"),
            "equal" => format!("wait_exponential{half} + wait_random_exponential{half}"),
            _ => format!("wait_random_exponential(multiplier={base}, max={cap})"),
        };
        let timeout = self
            .timeout
            .map(|timeout| format!("# Give the call itself timeout={}.\n", timeout.seconds()))
            .unwrap_or_default();
        let text = format!(
            "{timeout}@retry(\n    stop=stop_after_attempt({}),\n    wait={wait},\n)\n",
            self.attempts
        );
        Export {
            system: "tenacity",
            language: "python",
            text,
            gaps: self.gaps(&["none", "full", "equal"], BudgetChoice::None),
        }
    }

    fn resilience4j(&self) -> Export {
        // Its jitter is symmetric, so equal jitter is three quarters of the wait, give or take a third.
        let (middle, spread) = match self.jitter {
            "none" => (1.0, None),
            "equal" => (0.75, Some(0.333)),
            _ => (0.5, Some(0.999)),
        };
        let mut text = format!("resilience4j.retry.instances.backend:\n  maxAttempts: {}\n", self.attempts);
        let mut gaps = self.gaps(&["none", "full", "equal"], BudgetChoice::None);
        if self.attempts > 1 {
            let (first, cap) = ((millis(self.base) as f64 * middle).round().max(1.0), millis(self.cap));
            text += &format!(
                "  waitDuration: {first}ms\n  enableExponentialBackoff: true\n  exponentialBackoffMultiplier: 2\n  exponentialMaxWaitDuration: {cap}ms\n"
            );
            text.extend(
                spread.map(|spread| {
                    format!("  enableRandomizedWait: true\n  randomizedWaitFactor: {spread}\n")
                }),
            );
            let reaches_cap = self.base.times(1 << (self.attempts - 2)) > self.cap;
            gaps.extend(spread.filter(|_| reaches_cap).map(|_| "a cap before jitter".into()));
        }
        text.extend(self.timeout.map(|timeout| {
            format!("resilience4j.timelimiter.instances.backend:\n  timeoutDuration: {}ms\n", millis(timeout))
        }));
        Export { system: "resilience4j", language: "yaml", text, gaps }
    }

    fn shell(&self) -> Export {
        let call = format!(
            "{}\"$@\"",
            self.timeout.map(|timeout| format!("timeout {} ", timeout.seconds())).unwrap_or_default()
        );
        let (base, cap) = (millis(self.base), millis(self.cap));
        let pause = match self.jitter {
            "none" => "w".into(),
            "full" => "w * RANDOM / 32768".into(),
            "equal" => "w / 2 + w * RANDOM / 65536".into(),
            _ => format!("ms = {base} + (3 * ms - {base}) * RANDOM / 32768, ms < {cap} ? ms : {cap}"),
        };
        let text = match self.attempts {
            1 => format!("retry() {{ {call}; }}\n"),
            attempts => format!(
                "retry() {{\n  local try w={base} ms={base}\n  for ((try = 1; ; try++)); do\n    {call} && return\n    \
                 ((try < {attempts})) || return 1\n    ms=$(({pause}))\n    sleep \"$((ms / 1000)).$(printf %03d $((ms % 1000)))\"\n    \
                 w=$((w * 2 < {cap} ? w * 2 : {cap}))\n  done\n}}\n"
            ),
        };
        Export {
            system: "a bash loop",
            language: "bash",
            text,
            gaps: self.gaps(&["none", "full", "equal", "decorrelated"], BudgetChoice::None),
        }
    }
}
