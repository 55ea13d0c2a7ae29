"""Pure decisions about what to encode: profiles, facts about a source, ladders and chunks."""
