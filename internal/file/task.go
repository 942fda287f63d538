package file

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"idem.pve/internal/cluster"
	"idem.pve/internal/file/source"
	"idem.pve/internal/module"
	"idem.pve/internal/option"
	"idem.pve/pkg/pve"
)

// The options that give a source.
const (
	fromSrc       = "src"
	fromContent   = "content"
	fromURL       = "url"
	fromAppliance = "appliance"
	fromOCI       = "oci"
)

var sourceOptions = []string{fromSrc, fromContent, fromURL, fromAppliance, fromOCI}

// A task is what the user wants.
type task struct {
	storage, node, contentType string
	// given is the name as the user or the source spells it. names are what PVE may call the file: usually one,
	// several if an image's format decides, and none if the appliance index does.
	given     string
	names     []string
	exactName bool // the task gives a volume, whose name is taken as it is

	absent, force bool
	allow         []string
	timeout       time.Duration

	from      string         // which of sourceOptions is given
	source    *source.Source // nil for oci, and for appliance until the index is read
	appliance string
	template  string // the appliance's file name, once the index is read
	oci       string

	checksumFile *source.ChecksumFile
	publishedAs  []string // the paths under which checksumFile may list the source

	// In check mode, an earlier task's result may be unknown.
	unknownPlace, unknownContent bool
}

func prepare(args option.Values) (module.Task, error) {
	t := &task{
		storage: args.Str("storage"), node: args.Str("node"), contentType: args.Str("content_type"),
		absent: args.Str("state") == "absent", force: args.Bool("force"), allow: args.List("allow"),
		timeout:   time.Duration(args.Int("timeout")) * time.Second,
		appliance: args.Str("appliance"), oci: args.Str("oci"),
	}
	var problems option.Problems
	sourceName := t.readSource(args, &problems)
	t.refuseOptionsWithoutEffect(args, &problems)
	if args.Has("volume") {
		t.readVolume(args, &problems)
		return t, problems.Err()
	}
	t.given = cmp.Or(args.Str("name"), sourceName)
	t.publishedAs = append(t.publishedAs, t.given)
	t.unknownPlace = slices.Contains([]string{t.storage, t.node, t.contentType, t.given}, option.Unknown)
	t.unknownContent = args.Str(t.from) == option.Unknown || args.Str("checksum") == option.Unknown
	switch {
	case t.unknownPlace:
	case strings.ContainsAny(args.Str("name"), `/\`):
		problems.Addf("name", "must be a file name without a folder, such as %s; PVE decides the folder", cmp.Or(baseName(t.given), "a.iso"))
	case strings.Contains(args.Str("name"), "{{"):
		problems.Addf("name", "holds {{, which nothing has filled in; only Ansible knows templates, so write the name out")
	case t.given != "":
		t.chooseNames(sourceName, &problems)
	case t.from != "" && len(option.Split(problems.Err())) == 0, t.absent:
		problems.Addf("name", "is required, since no source gives a file name")
	}
	if t.storage == "" {
		problems.Addf("storage", "is required")
	}
	return t, problems.Err()
}

// readVolume takes the storage, the content type and the name from the ID of a file to remove. A source plays no part then.
func (t *task) readVolume(args option.Values, problems *option.Problems) {
	volume := pve.VolumeID(args.Str("volume"))
	contentType, name, _ := strings.Cut(volume.Name(), "/")
	t.from, t.source, t.exactName = "", nil, true
	t.unknownPlace = volume == option.Unknown || t.node == option.Unknown
	switch {
	case !t.absent:
		problems.Addf("volume", "names a file to remove, and needs state: absent; to store a file, give storage and name")
	case volume == option.Unknown:
		t.given = option.Unknown
	case !volume.Valid() || !slices.Contains(contentTypes, contentType) || name == "" || strings.Contains(name, "/"):
		problems.Addf("volume", "must be the ID of an ISO image, a container template, an image to import or a snippet, such as local:iso/a.iso")
	default:
		t.storage, t.contentType, t.given, t.names = volume.Storage(), contentType, name, []string{name}
		for _, part := range [][2]string{{"storage", t.storage}, {"content_type", contentType}, {"name", name}} {
			if given := args.Str(part[0]); given != "" && given != part[1] && given != option.Unknown {
				problems.Addf(part[0], "is %s, but volume says %s; leave it out", given, part[1])
			}
		}
	}
}

// readSource returns the file name that the source suggests.
func (t *task) readSource(args option.Values, problems *option.Problems) string {
	given := slices.DeleteFunc(slices.Clone(sourceOptions), func(name string) bool { return !args.Has(name) })
	if len(given) == 0 {
		if !t.absent {
			problems.Addf("src", "a source is required: give one of %s", strings.Join(sourceOptions, ", "))
		}
		return ""
	}
	if t.from = given[0]; len(given) > 1 {
		hint := ""
		if text := args.Str("content"); slices.Contains(contentTypes, text) {
			hint = ", and content is its text: write content_type: " + text
		}
		problems.Addf(t.from, "cannot be given with %s; a file has one source%s", strings.Join(given[1:], " and "), hint)
	}
	value := args.Str(t.from)
	if t.from == fromAppliance || t.from == fromOCI {
		return baseName(value)
	}
	t.source = &source.Source{Option: t.from, Label: "the given content", Checksum: source.Digest(args.Str("checksum"))}
	configure := func(url *source.URL) { url.Insecure, url.Timeout = args.Str("verify_certificates") == "0", t.timeout }
	if _, t.checksumFile, _ = source.ParseChecksum(args.Str("checksum")); t.checksumFile != nil {
		t.source.Checksum = ""
		configure(t.checksumFile.URL)
	}
	switch {
	case t.from == fromContent:
		t.source.Text = value
		return ""
	case value == option.Unknown:
		t.source.Label = value
		return value
	case t.from == fromSrc && isWebAddress(cmp.Or(args.Str(srcName), value)):
		problems.Addf("src", "must be a local file; for a URL use url") // it may hold a password
		return ""
	case t.from == fromSrc:
		t.source.Path, t.source.Label = value, cmp.Or(args.Str(srcName), value)
		t.publishedAs = []string{t.source.Label}
		return baseName(t.source.Label)
	}
	address, err := source.ParseURL(value)
	if err != nil {
		problems.Addf("url", "%v; for a local file use src", err)
		return ""
	}
	configure(address)
	t.source.URL, t.source.Label, t.publishedAs = address, address.String(), []string{address.Path()}
	return baseName(address.Path())
}

func isWebAddress(text string) bool {
	scheme, _, found := strings.Cut(strings.ToLower(text), "://")
	return found && (scheme == "http" || scheme == "https" || scheme == "ftp")
}

func (t *task) refuseOptionsWithoutEffect(args option.Values, problems *option.Problems) {
	if args.Has("verify_certificates") && !args.Has("url") && t.checksumFile == nil && args.Str("checksum") != option.Unknown {
		problems.Addf("verify_certificates", "has no effect without url; for PVE's own certificate use validate_certs")
	}
	if t.force && t.absent {
		problems.Addf("force", "has no effect with state: absent; to remove a file that is in use, add `allow: [%s]`", breakMounts)
	}
	if t.from != fromAppliance && t.from != fromOCI {
		return
	}
	if args.Has("checksum") {
		problems.Addf("checksum", "cannot be given with %s, which PVE verifies by itself; remove it", t.from)
	}
	if t.contentType != "" && t.contentType != vztmpl {
		problems.Addf("content_type", "must be vztmpl with %s; leave it out", t.from)
	}
	t.contentType = vztmpl
	if t.oci != "" && t.oci != option.Unknown && !strings.Contains(baseName(t.oci), ":") {
		problems.Addf("oci", "needs a tag, as in %s:latest", t.oci)
	}
}

func (t *task) chooseNames(sourceName string, problems *option.Problems) {
	switch {
	case t.from == fromOCI:
		t.given = strings.TrimSuffix(t.given, ".tar") + ".tar"
	case t.from == fromAppliance && t.given == t.appliance && extensionOf(t.given).contentType != vztmpl:
		return
	}
	t.contentType = cmp.Or(t.contentType, inferContentType(t.given, t.from != fromURL))
	if t.contentType == "" && t.from == fromContent {
		t.contentType = snippets
	}
	if t.contentType == "" {
		problems.Addf("content_type", "is required, since the name %s does not tell it: import for a disk or cloud image, "+
			"iso for a CD, vztmpl for a container template, or snippets", t.given)
		return
	}
	if t.contentType == iso || t.contentType == importable {
		_, sourcePacking := source.CutPacking(sourceName)
		stem, namePacking := source.CutPacking(t.given)
		if t.source != nil {
			t.given, t.source.Packing = stem, cmp.Or(sourcePacking, namePacking)
		} else if namePacking != "" && t.absent {
			problems.Addf("name", "no image is stored as %s, since it would have been unpacked; if you mean %s, give that name", t.given, stem)
			return
		}
	}
	if t.source != nil && t.source.URL != nil && t.contentType == snippets {
		if t.source.URL.Unwanted = nil; t.source.Checksum == "" && t.checksumFile == nil {
			t.source.URL.Unwanted = unwantedInSnippet(t.given)
		}
	}
	var err error
	if t.names, err = storedNames(t.given, t.contentType); err != nil {
		problems.Addf("name", "%v", err)
	}
}

func (t *task) volume(name string) pve.VolumeID {
	return pve.VolumeID(t.storage + ":" + t.contentType + "/" + name)
}

// label names the source for people.
func (t *task) label() string {
	if t.source != nil {
		return t.source.Label
	}
	return cmp.Or(t.oci, "the appliance index")
}

// isIndexName reports whether PVE's own appliance download gives a file of this name.
func (t *task) isIndexName(name string) bool { return t.template == name }

// origin is a fingerprint of what the task says of its source, where that is a URL or an OCI image.
// The cache keeps it with a stored file, so that a later run recognises the source without reading it.
func (t *task) origin() string {
	switch {
	case t.source == nil:
		return source.Fingerprint(t.oci)
	case t.source.URL == nil:
		return ""
	case t.source.Checksum != "":
		return source.Fingerprint(string(t.source.Checksum))
	}
	return t.source.URL.Fingerprint()
}

// checksum is what the source is held to, for the result.
func (t *task) checksum() string {
	switch {
	case t.source != nil && t.source.Checksum != "":
		return string(t.source.Checksum)
	case t.checksumFile != nil, t.from == fromAppliance && (t.unknownPlace || t.unknownContent):
		return option.Unknown
	}
	return ""
}

// subject names the file as far as the arguments alone tell.
func (t *task) subject() string {
	if t.exactName && t.names == nil {
		return t.given
	}
	if len(t.names) == 1 {
		return string(t.volume(t.names[0]))
	}
	return string(t.volume(t.given))
}

// Links lets tasks for different nodes keep files with the same ID.
func (t *task) Links() module.Links {
	file := module.File(pve.VolumeID(t.subject())).OnNode(t.node)
	links := module.Links{Label: "file " + t.subject(), Manages: []module.Link{file}, Removes: t.absent}
	if t.node != "" {
		links.Label += " on " + t.node
	}
	for _, name := range t.names {
		if id := module.File(t.volume(name)); id != file {
			links.Provides = append(links.Provides, id)
		}
		links.Provides = append(links.Provides, module.BaseName(name))
	}
	return links
}

// addSitePlan tells the plan of a site which file the task has turned out to mean, and where it will be stored.
func (r *run) addSitePlan(ctx context.Context, result *module.Result, volume pve.VolumeID) {
	if r.env.Cache == nil || !r.env.Check || volume == "" || volume == option.Unknown {
		return
	}
	node := r.task.node
	storages, err := cluster.StoragesOn(node).Read(ctx, r.storage.reader)
	if err != nil {
		return
	}
	links, id := r.task.Links(), module.File(volume)
	links.Manages, links.Provides = []module.Link{id.OnNode(node)}, []module.Link{id, module.BaseName(fileName(volume))}
	if storages[r.task.storage].Shared {
		links.Manages[0], node = id, ""
	}
	if result.Links = &links; !r.task.absent && len(result.Steps) > 0 {
		result.Prediction = cluster.PredictFile(node, volume)
	}
}
