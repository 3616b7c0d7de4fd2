//! The Router's and the Registry's routes.
