"""SQL views of concepts, for analysts."""
