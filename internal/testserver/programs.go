package testserver

import "path/filepath"

// programs are those that check the monitor's page and the deployment examples, and the benchmarks' peer.
var programs = map[string]tool{
	"chromium":        {name: "chromium", apt: []string{"chromium", "fonts-dejavu-core"}, version: "Chromium"},
	"promtool":        {name: "prometheus", apt: []string{"prometheus"}, brew: "prometheus", version: "promtool"},
	"systemd-analyze": {name: "systemd", apt: []string{"systemd"}, version: "systemd"},
	"etcd":            {name: "etcd", conda: []string{"etcd"}},
	"kube-apiserver":  {name: "kubernetes-1.34", conda: []string{"kubernetes-server=1.34"}},
	"python":          {name: "adbc", conda: []string{"adbc-driver-postgresql", "importlib_resources", "pyarrow"}},
}

// Program is the path of chromium, promtool, systemd-analyze, etcd, kube-apiserver or a python that has ADBC.
// It is installed if need be.
func Program(name string) (string, error) {
	t := programs[name]
	t.program = name
	bin, err := t.ensure()
	return filepath.Join(bin, name), err
}
