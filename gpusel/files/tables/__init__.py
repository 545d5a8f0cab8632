"""Tables in text, spreadsheets and Parquet: parsing them, and telling genes from samples."""
