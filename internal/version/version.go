// Package version tells which release a program belongs to. It needs only the standard library.
package version

import "runtime/debug"

// Release is the version of this source tree. Chart.yaml repeats it, and a test compares the two.
const Release = "0.1.0"

// Set by `make dist` with -ldflags -X.
var stamp, image string

// String is the program's version, such as v0.1.0.
func String() string {
	module := ""
	if info, ok := debug.ReadBuildInfo(); ok {
		module = info.Main.Version
	}
	return choose(stamp, module)
}

// choose prefers a release's stamp to the version that Go takes from `go install` or from git.
func choose(stamped, module string) string {
	switch {
	case stamped != "":
		return stamped
	case module != "" && module != "(devel)":
		return module
	default:
		return "v" + Release + "-dev"
	}
}

// Image is the default reference of the image that goes with this program.
func Image() string {
	if image != "" {
		return image
	}
	return "localhost/fabric-dra:" + Release
}
