"""Detection of arrows, asterisks, circles and boxes: a dense pass proposes them, and verifiers classify crops."""
