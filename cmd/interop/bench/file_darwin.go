package main

import "os"

// These only let the module build here: run refuses to measure.

const openDirect = 0

func askForHugePages([]byte) {}

func syncData(f *os.File) error { return f.Sync() }
