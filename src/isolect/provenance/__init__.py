"""What results were made from: recording, verifying, publishing and cleaning."""
