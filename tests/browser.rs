//! The dashboard and the report, in headless Chromium.
