package storage

import (
	"archive/tar"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"strings"

	"idem.pve/tests/pvesim/internal/core"
)

const (
	sector     = 512
	qcow2Magic = "QFI\xfb"
	vmdkMagic  = "KDMV"
)

// An image is what qemu-img would say of a file.
type image struct {
	size     int64
	backing  bool
	dataFile bool
}

// inspectFile reads a file, or a member of a tar archive, in the given format; "" detects it.
// Errors call the file by the name shown.
func inspectFile(host, member, shown, format string) (image, error) {
	f, err := os.Open(host) //nolint:gosec // the path lies in a simulated storage
	if err != nil {
		return image{}, err
	}
	defer func() { _ = f.Close() }()
	if member == "" {
		info, err := f.Stat()
		if err != nil {
			return image{}, err
		}
		return inspect(f, info.Size(), shown, format)
	}
	archive := tar.NewReader(f)
	for {
		header, err := archive.Next()
		if err != nil {
			return image{}, fmt.Errorf("error during extraction: tar: %s: Not found in archive", member)
		}
		if header.Name == member {
			return inspect(archive, header.Size, shown, format)
		}
	}
}

func inspect(r io.Reader, length int64, shown, format string) (image, error) {
	head := make([]byte, sector)
	if _, err := io.ReadFull(r, head[:min(length, sector)]); err != nil {
		return image{}, err
	}
	isQcow2, isVMDK := bytes.HasPrefix(head, []byte(qcow2Magic)), bytes.HasPrefix(head, []byte(vmdkMagic))
	refuse := func(why string) (image, error) {
		return image{}, fmt.Errorf("qemu-img: Could not open '%s': %s", shown, why)
	}
	switch {
	case format == "qcow2" && !isQcow2:
		return refuse("Image is not in qcow2 format")
	case format == "vmdk" && !isVMDK:
		return refuse("invalid VMDK image descriptor")
	case isQcow2 && (format == "" || format == "qcow2"):
		version, size := binary.BigEndian.Uint32(head[4:]), binary.BigEndian.Uint64(head[24:])
		if version != 2 && version != 3 {
			return refuse(fmt.Sprintf("Unsupported qcow2 version %d", version))
		}
		if size > math.MaxInt64 {
			return refuse("Image is too big")
		}
		const externalDataFile = 1 << 2
		return image{
			size:     int64(size),
			backing:  binary.BigEndian.Uint64(head[8:]) != 0,
			dataFile: version == 3 && binary.BigEndian.Uint64(head[72:])&externalDataFile != 0,
		}, nil
	case isVMDK && (format == "" || format == "vmdk"):
		sectors := binary.LittleEndian.Uint64(head[12:])
		if sectors > math.MaxInt64/sector {
			return refuse("L1 size too big")
		}
		return image{size: int64(sectors) * sector}, nil
	}
	return image{size: (length + sector - 1) / sector * sector}, nil
}

// vet refuses an incoming file that is not what its name says or that points at other files.
func vet(host, shown, content, extension string) error {
	format := extension
	switch {
	case content == "vztmpl":
		return nil
	case content == "iso":
		format = ""
	case extension == "ova":
		return vetOVA(host, shown)
	}
	img, err := inspectFile(host, "", shown, format)
	switch {
	case err != nil:
		return err
	case img.dataFile:
		return core.Errorf("%s: 'data-file' references are not allowed!", shown)
	case img.backing:
		return core.Errorf("backing file not allowed for untrusted image '%s'!", shown)
	}
	return nil
}

func vetOVA(host, shown string) error {
	f, err := os.Open(host) //nolint:gosec // the path lies in a simulated storage
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	for archive := tar.NewReader(f); ; {
		header, err := archive.Next()
		switch {
		case errors.Is(err, io.EOF):
			return errors.New("ova archive has no .ovf file inside")
		case err != nil:
			return fmt.Errorf("command 'tar -t -f %s' failed: exit code 2", shown)
		case strings.HasSuffix(header.Name, ".ovf"):
			return nil
		}
	}
}
