package resource

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"time"
)

// Backups says where an environment's data is saved: in a restic repository of its own.
type Backups struct {
	// URL is s3://bucket/prefix/cluster.
	URL       string `json:"url"`
	Endpoint  string `json:"endpoint"`
	Region    string `json:"region,omitempty"`
	AccessKey Text   `json:"access_key"`
	SecretKey Text   `json:"secret_key"`
	Password  Text   `json:"password"`
	// Image has restic as its entrypoint.
	Image string `json:"image"`
	// Schedule and Keep are those of the controller's home.
	Schedule Schedule `json:"schedule"`
	Keep     Keep     `json:"keep"`
}

// Secrets returns the names of those that open the repository.
func (b *Backups) Secrets() []string { return SecretNames(b.AccessKey, b.SecretKey, b.Password) }

// Keep is how many snapshots stay, as restic counts them.
type Keep struct {
	Last    int `toml:"last" json:"last,omitempty" doc:"The newest so many."`
	Hourly  int `toml:"hourly" json:"hourly,omitempty" doc:"The newest of each of so many hours."`
	Daily   int `toml:"daily" json:"daily,omitempty" doc:"The newest of each of so many days."`
	Weekly  int `toml:"weekly" json:"weekly,omitempty" doc:"The newest of each of so many weeks."`
	Monthly int `toml:"monthly" json:"monthly,omitempty" doc:"The newest of each of so many months."`
}

// String returns, for instance, "daily 7, weekly 4".
func (k Keep) String() string {
	var parts []string
	for i, n := range []int{k.Last, k.Hourly, k.Daily, k.Weekly, k.Monthly} {
		if n > 0 {
			parts = append(parts, fmt.Sprint([]string{"last", "hourly", "daily", "weekly", "monthly"}[i], " ", n))
		}
	}
	return strings.Join(parts, ", ")
}

// A Method is a way to take a service's data.
type Method string

// Snapshots store these words.
const (
	ByFiles    Method = "files"
	ByStopping Method = "stopped"
	ByPostgres Method = "postgres"
	ByMariaDB  Method = "mariadb"
	ByMongoDB  Method = "mongodb"
	ByCommand  Method = "command"
	NoBackup   Method = "none"
)

// Dumps reports whether the data is taken from the running service, and not from its files.
func (m Method) Dumps() bool {
	return slices.Contains([]Method{ByPostgres, ByMariaDB, ByMongoDB, ByCommand}, m)
}

// Saving is how a service's data is taken.
type Saving struct {
	Method Method `json:"method"`
	// Mounts has those of the service's mounts that are taken too, as files, and as it spells them.
	Mounts []string `json:"mounts,omitempty"`
	// Dump and Load are the commands of ByCommand.
	Dump []string `json:"dump,omitempty"`
	Load []string `json:"load,omitempty"`
	// Schedule and Keep are zero in an environment without Backups.
	Schedule Schedule `json:"schedule,omitzero"`
	Keep     Keep     `json:"keep,omitzero"`
}

// ControllerHome is the name under which the controller's home is backed up. No service can have it.
const ControllerHome = "_controller"

// BackedUp returns the services that have a timer for their backup.
func (e *Environment) BackedUp() (services []*Service) {
	for i := range e.Services {
		if s := &e.Services[i]; e.Backups != nil && s.Held == "" && s.Saving != nil && s.Saving.Method != NoBackup {
			services = append(services, s)
		}
	}
	return services
}

// A Database is an image whose files are of no use if they are copied while it runs, or to another major version.
type Database struct {
	// Method is the one that dumps it, or ByStopping.
	Method Method
	// Version is the part of its tag on which the form of its files depends, or "" if that has none.
	Version string
}

// DatabaseOf returns what is known of an image, and whether it is a database's.
func DatabaseOf(image string) (Database, bool) {
	image, _, _ = strings.Cut(image, "@")
	name, tag, _ := strings.Cut(path.Base(image), ":")
	numbers := strings.Split(tag[:len(tag)-len(strings.TrimLeft(tag, "0123456789."))], ".")
	version := func(parts int) string {
		if len(numbers) < parts {
			return ""
		}
		return strings.Join(numbers[:parts], ".")
	}
	switch name {
	case "postgres", "postgis":
		return Database{ByPostgres, version(1)}, true
	case "pgvector", "timescaledb":
		return Database{Method: ByPostgres}, true
	case "mariadb":
		return Database{ByMariaDB, version(2)}, true
	case "mysql":
		return Database{ByStopping, version(2)}, true
	case "mongo":
		return Database{ByMongoDB, version(2)}, true
	}
	return Database{}, false
}

// A Snapshot is one backup of one service.
type Snapshot struct {
	ID      string    `json:"id"`
	Time    time.Time `json:"time"`
	Service string    `json:"service"`
	Method  Method    `json:"method"`
	// Image is the one that the service ran.
	Image  string `json:"image,omitempty"`
	Reason Reason `json:"reason"`
	// Paths are those in the snapshot, and Bytes the size of their files.
	Paths []string `json:"paths"`
	Bytes int64    `json:"bytes"`
}

// A Reason says why a snapshot was taken, or that it is not known to be whole.
type Reason string

// Each is a tag of restic's, beside service=NAME, method=METHOD and image=IMAGE.
const (
	Good       Reason = "good"       // a backup, by the timer or by hand
	Carried    Reason = "carried"    // the data of a server that was about to be rebuilt
	Replaced   Reason = "replaced"   // what a restore was about to replace
	Unfinished Reason = "unfinished" // any of those, until all that made it has succeeded
)

// A BackupStatus is the backups of one service.
type BackupStatus struct {
	Service string `json:"service"`
	VM      string `json:"vm"`
	Method  Method `json:"method"`
	// Newest is from the bucket, and nil if that has none. Last and Next are from the VM.
	Newest   *Snapshot `json:"newest,omitempty"`
	Last     *JobRun   `json:"last_run,omitempty"`
	Next     time.Time `json:"next_run,omitzero"`
	Problems []string  `json:"problems,omitempty"`
}
