package file

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode"

	"idem.pve/internal/file/source"
	"idem.pve/pkg/pve"
)

// The content types, as PVE calls them.
const (
	iso        = "iso"
	vztmpl     = "vztmpl"
	importable = "import"
	snippets   = "snippets"
)

var contentTypes = []string{iso, vztmpl, importable, snippets}

// PVE takes 255 characters, and adds some for its temporary files.
const maxNameLength = 220

// An extension is one that PVE's upload accepts.
type extension struct {
	suffix, contentType string
	since               string // the first PVE release that takes it
}

var extensions = []extension{
	{".iso", iso, ""}, {".img", iso, ""},
	{".tar.gz", vztmpl, ""}, {".tar.xz", vztmpl, ""}, {".tar.zst", vztmpl, ""}, {".tar.bz2", vztmpl, "8.3"}, {".tar", vztmpl, "9.1"},
	{".qcow2", importable, diskImportSince}, {".raw", importable, diskImportSince}, {".vmdk", importable, diskImportSince},
	{".ova", importable, "8.3"},
}

const diskImportSince = "8.4"

var (
	imageFormats = []string{"qcow2", "raw", "vmdk"}
	// Any other unknown name is more likely an archive or an image than a snippet.
	snippetExtensions = strings.Fields(".yml .yaml .json .ign .bu .cfg .conf .ini .toml .xml .txt .sh .bash .pl .py .ps1")
)

func extensionOf(name string) extension {
	for _, e := range extensions {
		if strings.HasSuffix(strings.ToLower(name), e.suffix) {
			return e
		}
	}
	return extension{}
}

// baseName takes both separators on every system, so that a task gives the same name wherever it runs.
func baseName(name string) string { return name[strings.LastIndexAny(name, `/\`)+1:] }

// normalize rewrites a name as PVE would.
func normalize(name string) string {
	return strings.Map(func(r rune) rune {
		if r == '.' || r == '-' || '0' <= r && r <= '9' || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' {
			return r
		}
		return '_'
	}, name)
}

// losesLetters reports whether the name has letters outside ASCII, which normalize turns into the same _.
func losesLetters(name string) bool {
	return strings.ContainsFunc(name, func(r rune) bool { return r > unicode.MaxASCII })
}

func fileName(volume pve.VolumeID) string {
	_, name, _ := strings.Cut(volume.Name(), "/")
	return name
}

// unwantedInSnippet returns the replies to a URL that cannot be a snippet of this name. JSON always can.
func unwantedInSnippet(name string) []source.Document {
	switch strings.ToLower(path.Ext(name)) {
	case ".html", ".htm", ".xml":
		return nil
	case ".yml", ".yaml", ".json", ".ign", ".bu", ".sh":
		return []source.Document{source.WebPage, source.XML}
	}
	return []source.Document{source.WebPage}
}

// inferContentType returns "" if the name does not tell. A name without an extension is a snippet's if bareIsSnippet is set.
func inferContentType(name string, bareIsSnippet bool) string {
	found := extensionOf(name)
	if stem, _ := source.CutPacking(name); found.contentType == "" {
		found = extensionOf(stem)
	}
	switch suffix := strings.ToLower(path.Ext(name)); {
	case found.suffix == ".img":
		return ""
	case found.contentType != "":
		return found.contentType
	case slices.Contains(snippetExtensions, suffix), bareIsSnippet && suffix == "":
		return snippets
	}
	return ""
}

// storedNames returns the name under which PVE will hold a file. For a disk image whose name does not tell its
// format it returns one name for each of imageFormats, and the content decides.
func storedNames(name, contentType string) ([]string, error) {
	name = normalize(name)
	found := extensionOf(name)
	stem := name[:len(name)-len(found.suffix)]
	switch {
	case strings.HasPrefix(name, "."):
		return nil, fmt.Errorf("PVE never lists a file that starts with a dot, such as %s; give another name", name)
	case len(name) > maxNameLength:
		return nil, fmt.Errorf("must be at most %d characters long", maxNameLength)
	case contentType == importable && found.contentType == importable: // here alone PVE insists on lower case
		return []string{stem + found.suffix}, nil
	case contentType == snippets, contentType == found.contentType:
		return []string{name}, nil
	case contentType == importable && (found.suffix == ".img" || found.suffix == ""):
		var names []string
		for _, format := range imageFormats {
			names = append(names, stem+"."+format)
		}
		return names, nil
	case found.contentType == vztmpl:
		return nil, fmt.Errorf("%s is a tar archive, which is no %s content; %s, or for a container template set content_type: vztmpl",
			name, contentType, unpackFirst)
	}
	var accepted []string
	for _, e := range extensions {
		if e.contentType == contentType {
			accepted = append(accepted, e.suffix)
		}
	}
	return nil, fmt.Errorf("PVE takes %s content only under a name that ends in %s, unlike %s; give such a name, or another content_type",
		contentType, strings.Join(accepted, ", "), name)
}

const sparePrefix = "idem-spare-"

// spareName names the second copy in a swap. It depends on the source, so that the spare of a killed run
// is taken for a good copy only by the same task.
func spareName(name, origin string) string {
	return sparePrefix + source.Fingerprint(origin)[:8] + "-" + name
}

func isSpareOf(candidate, name string) bool {
	return len(candidate) == len(spareName(name, "")) && strings.HasPrefix(candidate, sparePrefix) && strings.HasSuffix(candidate, "-"+name)
}
