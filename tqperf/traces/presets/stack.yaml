# Call trees, rebuilt from how calls nest, beside one layer for each category.
kind: stack
