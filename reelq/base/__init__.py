"""Small pure pieces that every layer uses: records, errors, URLs and text."""
