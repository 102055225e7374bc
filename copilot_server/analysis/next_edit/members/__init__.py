"""A new field, enum member or key is carried to the places that list its siblings."""
