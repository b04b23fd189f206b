// App is the one program in the lab's images. It serves HTTP on port 8080, or
// $PORT, echoes datagrams there, and exits at once if its image's tag is "crash".
// It opens its port only after $SILENT, and then answers 503 for $BUSY. Both are durations.
//
//	/             the image's tag
//	/env/NAME     a variable
//	/file/PATH    a file, which a PUT writes
//	/upstream/... the same from the service at $UPSTREAM
//	/slow/5s      the tag, after that long
//	/exit         ends the process, with status 1
package main

import (
	"cmp"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/signal"
	"syscall"
	"time"
)

func main() {
	tag := os.Getenv("TAG")
	if tag == "crash" {
		log.Fatal("this version cannot start")
	}
	// As process 1 it would ignore the signal, and each stop would take Docker's whole grace.
	ended := make(chan os.Signal, 1)
	signal.Notify(ended, syscall.SIGTERM)
	go func() {
		<-ended
		os.Exit(0)
	}()

	http.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		if r.URL.RawQuery != "" {
			log.Print("asked for ", r.URL.RawQuery)
		}
		fmt.Fprint(w, tag)
	})
	http.HandleFunc("/env/{name}", func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, os.Getenv(r.PathValue("name"))) })
	http.Handle("GET /file/", http.StripPrefix("/file", http.FileServer(http.Dir("/"))))
	http.HandleFunc("PUT /file/{path...}", func(w http.ResponseWriter, r *http.Request) {
		data, err := io.ReadAll(r.Body)
		if err = cmp.Or(err, os.WriteFile("/"+r.PathValue("path"), data, 0o644)); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	})
	upstream := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: os.Getenv("UPSTREAM")})
	http.Handle("/upstream/", http.StripPrefix("/upstream", upstream))
	http.HandleFunc("/exit", func(http.ResponseWriter, *http.Request) { os.Exit(1) })

	http.HandleFunc("/slow/{time}", func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(duration(r.PathValue("time")))
		fmt.Fprint(w, tag)
	})

	time.Sleep(duration(os.Getenv("SILENT")))
	ready := time.Now().Add(duration(os.Getenv("BUSY")))
	address := ":" + cmp.Or(os.Getenv("PORT"), "8080")
	go func() { log.Fatal(echo(address)) }()
	log.Printf("version %s is up", tag)
	log.Fatal(http.ListenAndServe(address, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if time.Now().Before(ready) {
			http.Error(w, "starting", http.StatusServiceUnavailable)
			return
		}
		http.DefaultServeMux.ServeHTTP(w, r)
	})))
}

// duration is 0 for a text that is none.
func duration(text string) time.Duration {
	d, _ := time.ParseDuration(text)
	return d
}

func echo(address string) error {
	conn, err := net.ListenPacket("udp", address)
	if err != nil {
		return err
	}
	for datagram := make([]byte, 1<<16); ; {
		n, from, err := conn.ReadFrom(datagram)
		if err != nil {
			return err
		}
		_, _ = conn.WriteTo(datagram[:n], from)
	}
}
