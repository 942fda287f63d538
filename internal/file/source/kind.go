package source

import "github.com/gabriel-vasile/mimetype"

// IsWebPage reports whether a file starts as HTML does.
func IsWebPage(head []byte) bool { return mimetype.Detect(head).Extension() == ".html" }

// Archive returns the usual extension of the archive or compressed file that starts with head, or "" for any other file.
func Archive(head []byte) string {
	switch extension := mimetype.Detect(head).Extension(); extension {
	case ".tar", ".zip", ".7z", ".rar", ".gz", ".xz", ".zst", ".bz2":
		return extension
	}
	return ""
}
