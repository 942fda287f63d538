package source

import "os"

// changeTime returns when a file was last written, or 0 if that is unknown.
func changeTime(file *os.File) int64 {
	info, err := file.Stat()
	if err != nil {
		return 0
	}
	return info.ModTime().UnixNano()
}
