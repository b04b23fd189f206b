package test

import (
	"os"
	"path/filepath"
	"testing"
)

const initOnlyKeys = `volume.path = "/d"
init_only = ["USER", "PW"]
env = { USER = "shop", PW = "${secrets.PW}", OTHER = "1" }`

func (w *world) loseStore() {
	for key := range w.controller.Secrets() {
		w.call("DELETE", "/secrets/"+key, "")
	}
}

func TestTheVMIsTheLastWitness(t *testing.T) {
	w := pairWorld(t)
	w.write("secrets.env", w.read("secrets.env")+"PW=first-value\n")
	w.manifest("b", "pg", "pg", initOnlyKeys)
	w.manifest("b", "store", "store", `mounts = ["/srv/store:/data"]`, `extra_ports = ["10.0.1.20:8001:80"]`)
	w.converge()

	w.check(os.RemoveAll(filepath.Join(w.dir, ".orca-ledger")))
	w.check(os.Rename(filepath.Join(w.dir, "manifests/b/store.toml"), filepath.Join(w.dir, "store")))
	w.manifest("b", "heir", "heir", `extra_ports = ["8001:80"]`)
	w.expect(w.run("apply", "--yes"), 1, "host port 8001/tcp on b is held by service/store")
	w.expect(w.run("apply", "--yes", "--prune"), 1, "its data in /srv/store is left behind on b")
	w.replace("manifests/b/pg.toml", `"shop"`, `"other"`)
	w.expect(w.run("apply", "--yes", "--only=service/pg"), 1, "env.USER has a new value")
	w.replace("manifests/b/pg.toml", `"other"`, `"shop"`)
	w.replace("manifests/b/pg.toml", `"1"`, `"2"`)
	w.converge("--prune", "--allow-destroy=service/store")

	w.loseStore()
	w.replace("secrets.env", "first-value", "second-value")
	w.expect(w.run("apply", "--yes"), 1, "env.PW has a new value")
	w.replace("secrets.env", "second-value", "first-value")
	w.converge()
}
