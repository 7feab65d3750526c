"""Classical models, trained and exported as users do, and compared with their own libraries."""
