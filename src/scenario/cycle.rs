//! Tables that name each other in a circle.

/// The first cycle that following `next` runs into, with its first name again at its end.
pub(super) fn cycle<'a>(names: &[&'a str], next: impl Fn(usize) -> Option<usize>) -> Option<Vec<&'a str>> {
    (0..names.len()).find_map(|start| {
        let path: Vec<usize> =
            std::iter::successors(Some(start), |&at| next(at)).take(names.len() + 1).collect();
        let length = path[1..].iter().position(|&at| at == start)? + 2;
        Some(path[..length].iter().map(|&at| names[at]).collect())
    })
}
