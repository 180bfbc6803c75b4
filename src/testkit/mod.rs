//! Test an app against the real CLIs with no account, or against a fake agent.
