package command

import (
	"cmp"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
)

// release is set by the linker, with -X, for a build outside a Git checkout.
var release string

type versionInfo struct {
	Version  string `json:"version"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func buildVersion() versionInfo {
	var stamped string // the tag, or a version made from the commit
	if info, ok := debug.ReadBuildInfo(); ok {
		stamped = strings.Trim(info.Main.Version, "()")
	}
	return versionInfo{cmp.Or(release, stamped, "devel"), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
}

func (a *app) version() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the version of this binary",
		Example: "  pontoon version --json",
		Args:    asUsed,
		RunE: func(*cobra.Command, []string) error {
			v := buildVersion()
			return a.report(v, "pontoon %s (%s, %s)", v.Version, v.Go, v.Platform)
		},
	}
}
