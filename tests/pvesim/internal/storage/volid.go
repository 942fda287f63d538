package storage

import (
	"fmt"
	"path"
	"regexp"
	"strconv"
	"strings"
)

// Ref is what a volume ID says. The volume need not exist.
type Ref struct {
	ID      string
	Storage string
	Volname string // the part after the colon
	Content string // images (for containers too), iso, vztmpl, import, snippets or backup
	Name    string // without directories
	Owner   int    // 0 for a file
	Format  string // raw, qcow2, vmdk or subvol; for imports also ova, ovf and ova+FORMAT
	Base    bool
	Parent  string // the volname of a linked clone's base, where the ID shows it
}

var (
	volumeID  = regexp.MustCompile(`(?i)^([a-z][a-z0-9\-_.]*[a-z0-9]):(.+)$`)
	dirImage  = regexp.MustCompile(`^(?:(\d+/\S+)/)?(\d+)/(\S+)$`)
	imageFile = regexp.MustCompile(`^(base-)?[^/\s]+\.(raw|qcow2|vmdk|subvol)$`)
	lvmName   = regexp.MustCompile(`(?i)^[a-z0-9][a-z0-9\-_.]*[a-z0-9]$`)
	// The block patterns capture parent, name, prefix and owner.
	thinVolume = regexp.MustCompile(`^()((vm|base)-(\d+)-\S+)$`)
	lvmVolume  = regexp.MustCompile(`^()((vm)-(\d+)-\S+)$`)
	zfsVolume  = regexp.MustCompile(`^(?:((?:base|basevol)-\d+-\S+)/)?((base|basevol|vm|subvol)-(\d+)-\S+)$`)
	rbdVolume  = regexp.MustCompile(`^(?:(base-\d+-\S+)/)?((base|vm)-(\d+)-\S+)$`)
	drbdVolume = regexp.MustCompile(`^(?:vm-(\d+)-[a-z][a-z\d_.-]*[a-z\d]|pm-[\da-f]{8}_(\d+))$`)

	// fileNames are the names of each content type's files; the group, if any, is the extension.
	fileNames = map[string]*regexp.Regexp{
		"iso":      regexp.MustCompile(`(?i)^[^/]+\.(iso|img)$`),
		"vztmpl":   regexp.MustCompile(`(?i)^[^/]+\.(tar(?:\.(?:gz|xz|zst|bz2))?)$`),
		"backup":   regexp.MustCompile(`^[^/]+\.(tgz|(?:tar|vma)(?:\.(?:gz|lzo|zst|bz2))?)$`),
		"import":   regexp.MustCompile(`^[ \w.+=-]+\.(ova|ovf|qcow2|raw|vmdk)$`),
		"snippets": regexp.MustCompile(`^([^/]+)$`),
	}
	packedDisk = regexp.MustCompile(`^[ \w.+=-]+\.ova/[ \w.+=-]+\.(qcow2|raw|vmdk)$`)
	backupName = regexp.MustCompile(`^vzdump-(?:openvz|lxc|qemu)-(\d+)-.+`)
)

// Split cuts a volume ID at its colon. It is false for a path, `none` and the like.
func Split(volid string) (storage, volname string, ok bool) {
	match := volumeID.FindStringSubmatch(volid)
	if match == nil {
		return "", "", false
	}
	return match[1], match[2], true
}

// Parse reads a volume ID by the rules of its storage.
func (m *Manager) Parse(volid string) (Ref, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	_, ref, err := m.parse(volid)
	return ref, err
}

func (m *Manager) parse(volid string) (Storage, Ref, error) {
	id, volname, ok := Split(volid)
	if !ok {
		return Storage{}, Ref{}, fmt.Errorf("unable to parse volume ID '%s'", volid)
	}
	s, err := m.config(id)
	if err != nil {
		return s, Ref{}, err
	}
	ref, err := s.plugin().parse(volname)
	ref.ID, ref.Storage, ref.Volname = volid, id, volname
	return s, ref, err
}

// Owner is the VMID in a volume's name, or 0 for a file, a path or an ID that cannot be read.
func (m *Manager) Owner(volid string) int {
	ref, err := m.Parse(volid)
	if err != nil {
		return 0
	}
	return ref.Owner
}

// Path is where the volume appears on a node.
func (m *Manager) Path(volid string) (string, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	s, ref, err := m.parse(volid)
	if err != nil {
		return "", err
	}
	return s.nodePath(ref), nil
}

// HasFeature reports whether a volume, or its named snapshot, allows snapshot, clone, template, copy or rename.
func (m *Manager) HasFeature(feature, volid, snapshot string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	s, ref, err := m.parse(volid)
	return err == nil && s.hasFeature(feature, ref, snapshot)
}

func parseImageFile(name string) (Ref, error) {
	match := imageFile.FindStringSubmatch(name)
	if match == nil {
		return Ref{}, fmt.Errorf("unable to parse volume filename '%s'", name)
	}
	return Ref{Content: "images", Name: name, Base: match[1] != "", Format: match[2]}, nil
}

func parseDirName(volname string) (Ref, error) {
	if match := dirImage.FindStringSubmatch(volname); match != nil {
		ref, err := parseImageFile(match[3])
		ref.Parent, ref.Owner = match[1], number(match[2])
		return ref, err
	}
	content, name, _ := strings.Cut(volname, "/")
	ref := Ref{Content: content, Name: name, Format: "raw"}
	if match := packedDisk.FindStringSubmatch(name); match != nil && content == "import" {
		ref.Format = "ova+" + match[1]
		return ref, nil
	}
	if pattern := fileNames[content]; pattern == nil || !pattern.MatchString(name) {
		return Ref{}, fmt.Errorf("unable to parse directory volume name '%s'", volname)
	}
	if content == "import" {
		ref.Format = path.Ext(name)[1:]
	}
	if match := backupName.FindStringSubmatch(name); match != nil && content == "backup" {
		ref.Owner = number(match[1])
	}
	return ref, nil
}

func parseThinName(volname string) (Ref, error) { return parseBlockName("lvm", thinVolume, volname) }
func parseLVMName(volname string) (Ref, error)  { return parseBlockName("lvm", lvmVolume, volname) }
func parseZFSName(volname string) (Ref, error)  { return parseBlockName("zfs", zfsVolume, volname) }
func parseRBDName(volname string) (Ref, error)  { return parseBlockName("rbd", rbdVolume, volname) }

func parseBlockName(kind string, pattern *regexp.Regexp, volname string) (Ref, error) {
	if kind == "lvm" && !lvmName.MatchString(volname) {
		return Ref{}, fmt.Errorf("lvm name '%s' contains illegal characters", volname)
	}
	match := pattern.FindStringSubmatch(volname)
	if match == nil {
		return Ref{}, fmt.Errorf("unable to parse %s volume name '%s'", kind, volname)
	}
	ref := Ref{
		Content: "images", Parent: match[1], Name: match[2], Owner: number(match[4]),
		Base: strings.HasPrefix(match[3], "base"), Format: "raw",
	}
	if strings.HasSuffix(match[3], "vol") {
		ref.Format = "subvol"
	}
	if pattern == lvmVolume && strings.HasSuffix(volname, ".qcow2") {
		ref.Format = "qcow2"
	}
	return ref, nil
}

func parseDRBDName(volname string) (Ref, error) {
	match := drbdVolume.FindStringSubmatch(volname)
	if match == nil {
		return Ref{}, fmt.Errorf("unable to parse PVE volume name '%s'", volname)
	}
	return Ref{Content: "images", Name: volname, Owner: number(match[1] + match[2]), Format: "raw"}, nil
}

// drbdResource returns LINSTOR's name for a volume. It lacks the owner, so that a new owner keeps it.
func drbdResource(name string) string {
	if resource, _, ok := strings.Cut(name, "_"); ok && strings.HasPrefix(name, "pm-") {
		return resource
	}
	return name
}

// number reads digits that a pattern has already matched.
func number(digits string) int {
	n, _ := strconv.Atoi(digits)
	return n
}
