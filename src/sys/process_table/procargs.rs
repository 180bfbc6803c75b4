//! The block in which macOS gives a process's arguments and environment.
//!
//! It holds the number of arguments, the program's path, padding, the arguments, and then the variables.

/// Each list has a NUL after every item, as Linux gives them.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Procargs {
    pub(super) arguments: Vec<u8>,
    pub(super) environment: Vec<u8>,
}

pub(super) fn parse(block: &[u8]) -> Option<Procargs> {
    let (count, rest) = block.split_first_chunk()?;
    let count = u32::from_ne_bytes(*count) as usize;
    let mut items = rest.split_inclusive(|byte| *byte == 0).skip(1).skip_while(|item| *item == b"\0");
    let arguments = items.by_ref().take(count).flatten().copied().collect();
    let environment = items.flatten().copied().collect();
    Some(Procargs { arguments, environment })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_are_told_from_variables_by_their_count() {
        let block = [&3_u32.to_ne_bytes()[..], b"/bin/env\0\0\0\0env\0\0A=1\0B=2\0"].concat();
        let parsed = parse(&block).unwrap();
        assert_eq!(parsed.arguments, b"env\0\0A=1\0");
        assert_eq!(parsed.environment, b"B=2\0");
        assert_eq!(parse(b"\x01"), None);
    }
}
