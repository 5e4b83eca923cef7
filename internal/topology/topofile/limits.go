package topofile

const (
	// maxBytes caps a file together with all it includes. Some 200,000 queues fit.
	maxBytes = 32 << 20
	// maxNodes caps the elements or values read, so that YAML aliases cannot
	// multiply a small file into a huge one.
	maxNodes = 2_000_000
	// maxDepth caps the nesting of elements, and of YAML merges.
	maxDepth = 64
	// maxIncludes caps the files that one file pulls in.
	maxIncludes = 1024
)
