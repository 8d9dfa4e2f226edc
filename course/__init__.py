"""The instructor's commands. Nothing in here reaches students."""
