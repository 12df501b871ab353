//! Describing and changing settings.
