//! The events that an extension can handle.

#[derive(Clone, Copy, PartialEq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum ExtensionEvent {
    Project,
    Start,
    EditorAttached,
    Input,
    BeforeTurn,
    SystemPrompt,
    BeforeRequest,
    Compaction,
    ToolCall,
    ToolResult,
    TurnEnd,
    Settled,
    Done,
    WorkStarted,
    WorkEnded,
    Shutdown,
}
