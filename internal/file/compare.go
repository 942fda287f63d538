package file

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"slices"
	"unicode/utf8"

	"idem.pve/internal/file/source"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// A comparer finds out whether the stored file equals the source, by the cheapest means that tells.
type comparer struct {
	task     *task
	storage  *storageAPI
	cache    storageCache
	node     *nodeFiles
	source   *sourceReader
	warnings *warnings

	lastFile   *storedFile
	lastResult comparison
}

// compare holds the stored file, which may be nil, against the source. It keeps its last result while the file's size and ctime
// stay the same, except for a snippet, which is cheap to hash and often rewritten within a second.
func (c *comparer) compare(ctx context.Context, file *storedFile) (comparison, error) {
	if file != nil && c.lastFile != nil && *file == *c.lastFile && c.task.contentType != snippets {
		return c.lastResult, nil
	}
	result, err := c.compareAnew(ctx, file)
	if err == nil {
		c.lastFile, c.lastResult = file, result
	}
	return result, err
}

func (c *comparer) forget() { c.lastFile = nil }

func (c *comparer) compareAnew(ctx context.Context, file *storedFile) (comparison, error) {
	t := c.task
	switch {
	case t.unknownContent:
		return comparison{by: byName, size: -1, unread: true}, nil
	case t.source == nil: // an OCI image, or an appliance that the index has dropped
		result := comparison{by: byName, size: -1}
		if file != nil {
			origins := c.cache.load(file).Origins
			result.same = t.from != fromOCI || origins == nil || slices.Contains(origins, t.origin())
		}
		return result, nil
	case t.source.Direct(), t.contentType == snippets && (t.source.Checksum == "" || file == nil):
		return c.compareBytes(ctx, file, false)
	case t.source.URL == nil:
		return c.comparePacked(ctx, file)
	case file == nil:
		return comparison{by: byName, size: -1}, nil
	case t.source.Checksum != "":
		return c.compareURLByChecksum(ctx, file)
	}
	return c.compareURL(ctx, file)
}

// compareBytes reads the whole source. If likelyChanged is set, an equal size is not enough.
func (c *comparer) compareBytes(ctx context.Context, file *storedFile, likelyChanged bool) (comparison, error) {
	payload, err := c.source.load(ctx)
	if err != nil {
		return comparison{}, err
	}
	result := comparison{by: byName, size: payload.Size}
	if file == nil {
		return result, nil
	}
	if result.by = bySize; file.Size != payload.Size {
		return result, nil
	}
	// The cache's quick digest costs nothing, so it comes before the stored file is hashed.
	if result.have = source.Find(c.cache.load(file).Digests, source.Quick); result.have == "" {
		if result.have, err = c.storedDigest(ctx, file, likelyChanged); err != nil || result.have == "" {
			result.same = !likelyChanged
			return result, err
		}
	}
	if result.want, err = payload.Digest(ctx, result.have.Algorithm()); err != nil {
		return result, err
	}
	if result.by, result.same = byChecksum, result.have == result.want; result.same {
		c.cache.learn(file, result.have, c.source.origins()...)
	}
	return result, nil
}

// comparePacked does not unpack a local file that is known to give the stored one.
func (c *comparer) comparePacked(ctx context.Context, file *storedFile) (comparison, error) {
	origin, err := c.source.packedOrigin(ctx)
	if err != nil || file == nil {
		return comparison{by: byName, size: -1}, err
	}
	origins := c.cache.load(file).Origins
	if slices.Contains(origins, origin) {
		return comparison{same: true, by: byChecksum, size: file.Size}, nil
	}
	return c.compareBytes(ctx, file, origins != nil)
}

// compareURLByChecksum leaves the URL alone if the task's checksum tells enough.
func (c *comparer) compareURLByChecksum(ctx context.Context, file *storedFile) (comparison, error) {
	origins := c.cache.load(file).Origins
	if slices.Contains(origins, c.task.origin()) {
		return comparison{same: true, by: byChecksum, size: file.Size}, nil
	}
	if c.task.source.Packing != "" { // the checksum says nothing of the unpacked file
		result, err := c.compareBytes(ctx, file, origins != nil)
		if origins == nil {
			return c.keepIfUnavailable(result, err)
		}
		return result, err
	}
	have, err := c.storedDigest(ctx, file, false)
	switch {
	case err != nil:
		return comparison{}, err
	case have != "":
		return comparison{same: have == c.task.source.Checksum, by: byChecksum, size: -1, have: have, want: c.task.source.Checksum}, nil
	case c.task.isIndexName(c.task.names[0]):
		return comparison{same: true, by: byName, size: -1}, nil
	}
	return c.compareURL(ctx, file)
}

// compareURL downloads the source only on a sign that it is not what it was.
func (c *comparer) compareURL(ctx context.Context, file *storedFile) (comparison, error) {
	origins := c.cache.load(file).Origins
	otherURL := origins != nil && !slices.Contains(origins, c.task.origin())
	meta, err := c.source.metadata(ctx)
	if err != nil {
		if otherURL {
			return comparison{}, err
		}
		return c.keepIfUnavailable(comparison{}, err)
	}
	result := comparison{same: true, by: byName, size: -1}
	if meta.Size >= 0 && c.task.source.Packing == "" {
		result.by, result.size = bySize, meta.Size
	}
	otherSize := file.Size == 0 || result.by == bySize && result.size != file.Size
	switch sameEdition := !otherURL && slices.Contains(origins, meta.Edition); {
	case sameEdition && otherSize: // the copy is cut short, or the server is wrong about the size
		return c.compareBytes(ctx, file, true)
	case sameEdition: // the server's validators are those of the last run
	case otherSize:
		result.same = false
	case meta.Edition == "": // only the node reaches the server
		result.same = !otherURL
	case origins != nil, meta.Modified.Unix() > file.CTime: // the validators are new, or the source is younger than the copy
		return c.compareBytes(ctx, file, true)
	}
	return result, nil
}

// keepIfUnavailable keeps a stored file whose URL has died, as that of an old release does.
func (c *comparer) keepIfUnavailable(result comparison, err error) (comparison, error) {
	if !isUnavailable(err) || c.task.force || errors.Is(err, context.Canceled) {
		return result, err
	}
	c.warnings.addf("%v; the stored file is kept, compared by name alone", err)
	return comparison{same: true, by: byName, size: -1}, nil
}

// storedDigest returns the stored file's digest by the cheapest means that has it, or "".
// PVE's own hash shows in its task log, so it is the last resort, and only for a task with a checksum unless asked.
func (c *comparer) storedDigest(ctx context.Context, file *storedFile, evenWithoutChecksum bool) (source.Digest, error) {
	algorithm := c.task.source.Algorithm()
	if c.task.contentType == snippets {
		return c.node.hash(ctx, file, algorithm)
	}
	digest := source.Find(c.cache.load(file).Digests, algorithm)
	if digest != "" {
		return digest, nil
	}
	var err error
	if c.node.node().Offered() {
		if digest, err = c.node.hash(ctx, file, algorithm); err != nil {
			c.warnings.addf("cannot hash %s on the node: %v", file.volume, err)
		}
	}
	if digest == "" && !c.storage.env.Check && (evenWithoutChecksum || c.task.source.Checksum != "") {
		if digest, err = c.hashByPVE(ctx, file); err != nil {
			return "", err
		}
	}
	c.cache.learn(file, digest)
	return digest, nil
}

// hashByPVE asks for a download onto the stored file. PVE never overwrites; it hashes the file and says what it got.
// The URL has no host, so nothing is fetched even if the file has just gone.
func (c *comparer) hashByPVE(ctx context.Context, file *storedFile) (source.Digest, error) {
	name, guess := fileName(file.volume), c.task.source.Checksum
	if guess == "" {
		guess = c.source.payload.value.Known()
	}
	call := pve.Call{Method: http.MethodPost, Path: c.storage.path("download-url"), Params: pve.Params{
		"url": "http:///only-to-compare", "content": c.task.contentType, "filename": name,
		"checksum-algorithm": guess.Algorithm(), "checksum": guess.Hex(),
	}}
	if c.task.isIndexName(name) { // the appliance download does the same with fewer privileges
		call = downloadCall(c.task, c.storage, name)
	}
	err := persist(ctx, func() error {
		_, err := c.storage.env.Client.Do(ctx, call)
		return err
	}, func(err error) bool {
		return slices.Contains([]pve.Kind{pve.Unsent, pve.Uncertain, pve.Busy}, pve.KindOf(err))
	})
	switch failure, ok := errors.AsType[*pve.Error](err); {
	case err == nil:
		return guess, nil
	case !ok || failure.Kind != pve.Denied && failure.Kind != pve.Other:
		return "", err
	case pve.FoundChecksum(err) != "":
		return source.ParseDigest(pve.FoundChecksum(err))
	case failure.Kind == pve.Denied:
		c.warnings.addf("checksum: %s could not be hashed, so it is compared less precisely; grant Datastore.AllocateTemplate on /storage/%s and "+
			"Sys.AccessNetwork on /nodes/%s, or set ssh_host", file.volume, c.task.storage, c.task.node)
	default:
		c.warnings.addf("checksum: %s could not be hashed, so it is compared less precisely: %v", file.volume, err)
	}
	return "", nil
}

const maxDiffSize = 256 << 10

// textChange returns a snippet's edit, or nil if either side is no text or too long to show.
func (c *comparer) textChange(ctx context.Context, file *storedFile) (*idem.Change, error) {
	payload, err := c.source.load(ctx)
	if err != nil || payload.Size == 0 || payload.Size > maxDiffSize || file != nil && file.Size > maxDiffSize {
		return nil, err
	}
	after, err := payload.Head(maxDiffSize)
	if err != nil {
		return nil, err
	}
	var before []byte
	if file != nil {
		if before, err = c.node.read(ctx, file); err != nil {
			return nil, err
		}
	}
	if both := slices.Concat(before, after); !utf8.Valid(both) || bytes.IndexByte(both, 0) >= 0 {
		return nil, nil
	}
	return &idem.Change{Path: "content", Before: string(before), After: string(after), Lines: true}, nil
}
