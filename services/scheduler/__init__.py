"""The Faust app that feeds the core and commits what it decides."""
