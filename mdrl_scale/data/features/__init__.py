"""From columns to finite float32 features."""
