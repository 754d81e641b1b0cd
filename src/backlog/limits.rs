//! How much a backlog may hold. Each limit lies far above real use.

pub const FILE_BYTES: u64 = 256_000_000;
/// The parsers of YAML and Markdown can need many times the text's size before they yield an item.
pub const MARKUP_BYTES: u64 = 64_000_000;
pub const ITEMS: usize = 500_000;
pub const NESTING: usize = 32;
/// Scalars, lists and maps in one file. Each takes far more memory than the text that spells it.
pub const VALUES: usize = 10_000_000;
/// The memory that YAML anchors and aliases may copy.
pub const ALIAS_BYTES: usize = 64_000_000;
/// Values that the YAML parser may hold back before it yields one.
pub const HELD_VALUES: usize = 500_000;
