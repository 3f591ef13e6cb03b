static_resources:
  listeners:
    - filter_chains:
        - filters:
            - typed_config:
                route_config:
                  virtual_hosts:
                    - name: shop
                      domains: ["*"]
                      retry_policy:
                        retry_on: gateway-error
                      routes:
                        - name: orders
                          match: { prefix: /orders }
                          route:
                            cluster: orders
                            timeout: 0s
                            retry_policy:
                              retry_on: connect-failure,retriable-status-codes
                              retriable_status_codes: [429]
                              num_retries: 4
                              per_try_timeout: 0.75s
                              retry_back_off: { base_interval: 0.04s }
                              rate_limited_retry_back_off:
                                reset_headers: [{ name: Retry-After }]
                              host_selection_retry_max_attempts: 7
                        - match: { prefix: /cart }
                          route: { cluster: cart }
  clusters:
    - name: orders
      circuit_breakers:
        thresholds:
          - { priority: HIGH, max_retries: 50 }
          - max_retries: 9
            retry_budget:
              budget_percent: { value: 25 }
    - name: stock
      circuit_breakers:
        thresholds: [{ max_retries: 12 }]
