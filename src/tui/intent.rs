//! Everything that a key can ask for.

macro_rules! intents {
    ($($variant:ident $name:literal $description:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Intent {
            $($variant,)*
        }

        impl Intent {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// As keymaps write it.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            pub fn description(self) -> &'static str {
                match self {
                    $(Self::$variant => $description,)*
                }
            }
        }
    };
}

intents! {
    NewRun "new_run" "Start a run",
    Inbox "inbox" "Open the inbox",
    Message "message" "Send the run a message",
    ShowChanges "show_changes" "Review the run's changes",
    RollBack "roll_back" "Roll back to a step",
    Redo "redo" "Undo the last rollback",
    LastPassing "last_passing" "Roll back to where checks passed",
    Pause "pause" "Pause or resume",
    Accept "accept" "Accept into your checkout",
    AcceptToBranch "accept_to_branch" "Accept as a commit on a branch",
    UndoAccept "undo_accept" "Undo the last accept",
    Sync "sync" "Bring in your newer changes",
    EditGoal "edit_goal" "Change the goal",
    Fork "fork" "Fork from this step",
    Compare "compare" "Compare attempts and forks",
    ChooseModel "choose_model" "Choose the model",
    Discard "discard" "Discard the run",
    Shell "shell" "Open a shell in the workspace",
    Trust "trust" "Trust this project's settings",
    Raw "raw" "Show raw commands, or sentences",
    NextHunk "next_hunk" "Next hunk",
    PreviousHunk "previous_hunk" "Previous hunk",
    NextFile "next_file" "Next file",
    PreviousFile "previous_file" "Previous file",
    AcceptHunk "accept_hunk" "Accept this hunk",
    AcceptFile "accept_file" "Accept this file",
    RejectHunk "reject_hunk" "Reject this hunk",
    RejectFile "reject_file" "Reject this file",
    Comment "comment" "Comment on this line",
    SendComments "send_comments" "Send the comments",
    MarkViewed "mark_viewed" "Mark this file as viewed",
    SinceViewed "since_viewed" "Only what changed since viewed",
    SideBySide "side_by_side" "Side by side, or unified",
    MoreContext "more_context" "More context",
    LessContext "less_context" "Less context",
    EditFile "edit_file" "Open this file in $EDITOR",
    Approve "approve" "Approve, or carry on after an alert",
    ApproveAlways "approve_always" "Approve, and allow its kind from now",
    ApproveIdentical "approve_identical" "Approve all identical requests",
    Deny "deny" "Deny, or leave paused after an alert",
    DenyWithReason "deny_with_reason" "Deny, and say why",
    Decline "decline" "Decline to answer a question",
    NextCard "next_card" "Next request",
    PreviousCard "previous_card" "Previous request",
    ShowRun "show_run" "Go to its run",
    Submit "submit" "Confirm, send or choose",
    SubmitNow "submit_now" "Send now, interrupting the step",
    NewLine "new_line" "New line",
    NextField "next_field" "Next field",
    PreviousField "previous_field" "Previous field",
    Commands "commands" "Search the commands",
    Help "help" "Show the keys",
    Quit "quit" "Quit; runs go on",
    NextTab "next_tab" "Next tab",
    PreviousTab "previous_tab" "Previous tab",
    NextRun "next_run" "Next run",
    PreviousRun "previous_run" "Previous run",
    Up "up" "Up",
    Down "down" "Down",
    PageUp "page_up" "Page up",
    PageDown "page_down" "Page down",
    Top "top" "To the start",
    Bottom "bottom" "To the end, and follow",
    ScrollLeft "scroll_left" "Scroll left",
    ScrollRight "scroll_right" "Scroll right",
    Open "open" "Into the feed, then the step",
    Back "back" "Back",
}

impl Intent {
    /// How many rows it moves by, if it is a movement.
    pub fn rows(self, page: usize) -> Option<isize> {
        match self {
            Self::Up => Some(-1),
            Self::Down => Some(1),
            Self::PageUp => Some(-(page as isize)),
            Self::PageDown => Some(page as isize),
            Self::Top => Some(isize::MIN),
            Self::Bottom => Some(isize::MAX),
            _ => None,
        }
    }
}
