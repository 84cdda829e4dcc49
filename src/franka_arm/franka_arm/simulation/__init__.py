"""franky-sim's robot and protocol, run in step with the client."""
