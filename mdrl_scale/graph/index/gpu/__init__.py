"""The indexes on a GPU: on torch alone, or with faiss-gpu."""
