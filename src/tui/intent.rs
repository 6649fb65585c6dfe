//! Everything that a key can ask for. A line here gives an action its keymap name, its place in the
//! help and, if it works on the dashboard, its entry in the command palette.

use serde::Deserialize;

/// A table of a keymap. Several can be in force at once; `Model::contexts` says which.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Context {
    Everywhere,
    Dashboard,
    Wall,
    Search,
    Changes,
    Inbox,
    Confirm,
    Dialog,
}

macro_rules! intents {
    ($($section:literal { $($variant:ident $name:literal [$($context:ident)+] $description:literal,)* })*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Intent {
            $($($variant,)*)*
        }

        impl Intent {
            pub const ALL: &[Self] = &[$($(Self::$variant,)*)*];
            /// As the help and the manual group them.
            pub const SECTIONS: &[(&str, &[Self])] = &[$(($section, &[$(Self::$variant,)*]),)*];

            /// As keymaps write it.
            pub fn name(self) -> &'static str {
                match self {
                    $($(Self::$variant => $name,)*)*
                }
            }

            pub fn description(self) -> &'static str {
                match self {
                    $($(Self::$variant => $description,)*)*
                }
            }

            /// Where it does something, with its home first.
            pub fn contexts(self) -> &'static [Context] {
                match self {
                    $($(Self::$variant => &[$(Context::$context),+],)*)*
                }
            }
        }
    };
}

intents! {
    "Dashboard" {
        NewRun "new_run" [Dashboard] "Start a run",
        Inbox "inbox" [Dashboard] "Open the inbox",
        NextWaiting "next_waiting" [Dashboard] "Go to the next run that needs you",
        AllProjects "all_projects" [Dashboard] "Every project, or only this one",
        Search "search" [Dashboard] "Filter runs or steps; search a diff",
        Wall "wall" [Dashboard] "Wall of live feeds",
        MergedFeed "merged_feed" [Dashboard] "One feed of all runs",
        PlainView "plain_view" [Dashboard Inbox] "Plain view, or the details",
        Raw "raw" [Dashboard] "Show raw commands, or sentences",
        Mark "mark" [Dashboard] "Mark the run, to message several",
        MarkAll "mark_all" [Dashboard] "Mark all listed runs, or none",
        Copy "copy" [Dashboard Inbox] "Copy to the clipboard",
        Land "land" [Dashboard] "Land the ready runs, one by one",
        History "history" [Dashboard] "History, with totals by agent",
        SearchHistory "search_history" [Dashboard] "Search all past runs",
        Import "import" [Dashboard] "Follow a Claude Code or Codex log",
        ProposeSettings "propose_settings" [Dashboard] "Propose settings for this project",
        Rules "rules" [Dashboard] "List the rules, and remove one",
        Trust "trust" [Dashboard] "Trust this project's settings",
        Commands "commands" [Dashboard] "Search the commands and runs",
        Help "help" [Dashboard Inbox Everywhere] "Show the keys",
        Redraw "redraw" [Everywhere] "Redraw the screen",
        Suspend "suspend" [Everywhere] "Suspend to the shell",
        Quit "quit" [Dashboard] "Quit; runs go on",
    }
    "The selected run" {
        Message "message" [Dashboard Inbox] "Send a message",
        QuickReply "quick_reply" [Dashboard Dialog] "Choose a quick reply",
        Pause "pause" [Dashboard] "Pause or resume",
        Accept "accept" [Dashboard] "Accept into your checkout",
        Commit "commit" [Dashboard Confirm] "Accept, and commit on your branch",
        AcceptToBranch "accept_to_branch" [Dashboard] "Accept as a commit on a new branch",
        PullRequest "pull_request" [Dashboard Confirm] "Open or update a pull request",
        UndoAccept "undo_accept" [Dashboard] "Undo the last accept",
        RollBack "roll_back" [Dashboard Inbox] "Roll back to a step",
        Redo "redo" [Dashboard] "Undo the last rollback",
        LastPassing "last_passing" [Dashboard] "Roll back to where checks passed",
        Sync "sync" [Dashboard] "Bring in your newer changes",
        EditGoal "edit_goal" [Dashboard] "Change the goal",
        Fork "fork" [Dashboard] "Fork from this step",
        Prove "prove" [Dashboard] "Experiment with its tests, or stop",
        AskReviewer "ask_reviewer" [Dashboard] "Have a second agent review it",
        Compare "compare" [Dashboard] "Compare attempts and forks",
        ChooseModel "choose_model" [Dashboard] "Choose the model",
        ChooseEffort "choose_effort" [Dashboard] "Choose the effort",
        ChooseApproval "choose_approval" [Dashboard] "Choose what goes ahead unasked",
        SwitchAgent "switch_agent" [Dashboard] "Go on with another agent",
        Attach "attach" [Dashboard] "Go to the agent's own interface",
        Shell "shell" [Dashboard] "Open a shell in the workspace",
        Archive "archive" [Dashboard] "Archive a run that only answered",
        Discard "discard" [Dashboard] "Discard the run",
    }
    "Looking at a run" {
        Fold "fold" [Dashboard] "Fold shards, a subagent or a diff",
        Preview "preview" [Dashboard] "Start or stop the preview",
        OpenPreview "open_preview" [Dashboard] "Open the preview in a browser",
        ViewFile "view_file" [Dashboard] "Open the file in the system's viewer",
        Play "play" [Dashboard] "Play the feed back, or hold it",
        Faster "faster" [Dashboard] "Play faster",
        Slower "slower" [Dashboard] "Play slower",
        Export "export" [Dashboard] "Export the run to a file",
        Workflow "workflow" [Dashboard] "Keep the run as a workflow",
    }
    "Moving" {
        Up "up" [Dashboard Inbox Dialog] "Up",
        Down "down" [Dashboard Inbox Dialog] "Down",
        PageUp "page_up" [Dashboard Inbox Dialog] "Page up",
        PageDown "page_down" [Dashboard Inbox Dialog] "Page down",
        Top "top" [Dashboard Inbox Dialog] "To the start",
        Bottom "bottom" [Dashboard Inbox Dialog] "To the end, and follow",
        Open "open" [Dashboard] "Into the feed, then the step",
        Back "back" [Dashboard Inbox Dialog] "Back, or close",
        NextRun "next_run" [Dashboard] "Next run",
        PreviousRun "previous_run" [Dashboard] "Previous run",
        NextTab "next_tab" [Dashboard] "Next tab",
        PreviousTab "previous_tab" [Dashboard] "Previous tab",
        ShowFeed "show_feed" [Dashboard] "Show the feed",
        ShowChanges "show_changes" [Dashboard] "Review the run's changes",
        ShowGoal "show_goal" [Dashboard] "Show the goal",
        ShowConversation "show_conversation" [Dashboard] "Show the conversation",
        NarrowList "narrow_list" [Dashboard] "Make the list narrower",
        WidenList "widen_list" [Dashboard] "Make the list wider",
    }
    "Inbox" {
        Approve "approve" [Inbox] "Approve, or carry on after an alert",
        ApproveAlways "approve_always" [Inbox] "Approve, and allow its kind from now",
        ApproveIdentical "approve_identical" [Inbox] "Approve all identical requests",
        Deny "deny" [Inbox] "Deny, or leave paused after an alert",
        DenyWithReason "deny_with_reason" [Inbox] "Deny, and say why",
        Decline "decline" [Inbox Confirm] "Decline a question or a proposal",
        EditText "edit_text" [Inbox Confirm] "Edit the plan or the workflow",
        NextCard "next_card" [Inbox] "Next request",
        PreviousCard "previous_card" [Inbox] "Previous request",
        ShowRun "show_run" [Inbox] "Go to its run",
    }
    "Changes tab" {
        NextFinding "next_finding" [Changes] "Next finding",
        PreviousFinding "previous_finding" [Changes] "Previous finding",
        Choose "choose" [Changes] "Choose this finding or line",
        SendFindings "send_findings" [Changes] "Send the chosen findings",
        Dismiss "dismiss" [Changes] "Dismiss this finding for good",
        FilterByStep "filter_by_step" [Changes] "Only what one step changed",
        NextHunk "next_hunk" [Changes] "Next hunk",
        PreviousHunk "previous_hunk" [Changes] "Previous hunk",
        NextFile "next_file" [Changes] "Next file",
        PreviousFile "previous_file" [Changes] "Previous file",
        NextMatch "next_match" [Search Changes] "Next match of the search",
        PreviousMatch "previous_match" [Search Changes] "Previous match of the search",
        AcceptHunk "accept_hunk" [Changes] "Accept this hunk, or the chosen lines",
        AcceptFile "accept_file" [Changes] "Accept this file",
        RejectHunk "reject_hunk" [Changes] "Reject this hunk, or the chosen lines",
        RejectFile "reject_file" [Changes] "Reject this file",
        Comment "comment" [Changes] "Comment on this line",
        SendComments "send_comments" [Changes] "Send the comments",
        MarkViewed "mark_viewed" [Changes] "Mark this file as viewed",
        SinceViewed "since_viewed" [Changes] "Only what changed since viewed",
        SideBySide "side_by_side" [Changes] "Side by side, or unified",
        MoreContext "more_context" [Changes] "More context",
        LessContext "less_context" [Changes] "Less context",
        ScrollLeft "scroll_left" [Changes Inbox] "Scroll left",
        ScrollRight "scroll_right" [Changes Inbox] "Scroll right",
        EditFile "edit_file" [Changes] "Open this file in $EDITOR",
    }
    "Proposals and the accept queue" {
        SaveWithRules "save_with_rules" [Confirm] "Save, with Claude Code's rules",
        SaveWithAuto "save_with_auto" [Confirm] "Save, and make `auto` the default",
        LeaveOut "leave_out" [Confirm] "Leave the run out, or take it in",
        Rewind "rewind" [Confirm] "Rewind the conversation, or keep it",
        LandEarlier "land_earlier" [Confirm] "Land the run earlier",
        LandLater "land_later" [Confirm] "Land the run later",
    }
    "Editors and forms" {
        Submit "submit" [Dialog Inbox] "Confirm, send or choose",
        SubmitNow "submit_now" [Dialog] "Send now, interrupting the step",
        NewLine "new_line" [Dialog] "New line",
        NextField "next_field" [Dialog] "Next field, or complete",
        PreviousField "previous_field" [Dialog] "Previous field",
        ExternalEditor "external_editor" [Dialog] "Write in $EDITOR",
        LineStart "line_start" [Dialog] "To the start of the line",
        LineEnd "line_end" [Dialog] "To the end of the line",
        PreviousWord "previous_word" [Dialog] "Back one word",
        NextWord "next_word" [Dialog] "Forward one word",
        DeleteWord "delete_word" [Dialog] "Delete the word before the cursor",
        DeleteToStart "delete_to_start" [Dialog] "Delete to the start of the line",
        DeleteToEnd "delete_to_end" [Dialog] "Delete to the end of the line",
        UndoTyping "undo_typing" [Dialog] "Undo typing",
        RedoTyping "redo_typing" [Dialog] "Redo typing",
    }
}

impl Intent {
    /// How many rows it moves by, if it is a movement.
    pub fn rows(self, page: usize) -> Option<isize> {
        match self {
            Self::Up => Some(-1),
            Self::Down => Some(1),
            Self::PageUp => Some(-(page as isize)),
            Self::PageDown => Some(page as isize),
            Self::Top => Some(-isize::MAX),
            Self::Bottom => Some(isize::MAX),
            _ => None,
        }
    }

    /// Whether it needs a workspace or an agent, which an imported run lacks.
    pub fn needs_own_run(self) -> bool {
        use Intent::*;
        [
            Message,
            QuickReply,
            Mark,
            Accept,
            Commit,
            AcceptToBranch,
            PullRequest,
            UndoAccept,
            RollBack,
            Redo,
            LastPassing,
            Sync,
            EditGoal,
            Fork,
            Prove,
            AskReviewer,
            SendFindings,
            Compare,
            ChooseModel,
            ChooseEffort,
            ChooseApproval,
            SwitchAgent,
            Shell,
            Archive,
            Preview,
            OpenPreview,
            ViewFile,
            Workflow,
            AcceptHunk,
            AcceptFile,
            RejectHunk,
            RejectFile,
            Comment,
            SendComments,
            MarkViewed,
            SinceViewed,
            EditFile,
        ]
        .contains(&self)
    }

    pub fn works_in(self, context: Context) -> bool {
        let has = |context| self.contexts().contains(&context);
        has(context)
            || has(Context::Everywhere)
            || (matches!(context, Context::Wall | Context::Search | Context::Changes) && has(Context::Dashboard))
            || (context == Context::Confirm && has(Context::Dialog))
            || (context == Context::Search && has(Context::Changes))
    }
}
