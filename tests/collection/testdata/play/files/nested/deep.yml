from: nested
