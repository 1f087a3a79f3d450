// Package architecture has only tests. They hold the source to rules that the compiler does not:
// imports point down the list of layers, the code that the simulator runs is deterministic, the public
// packages keep their API and show no inner type, and the others export only what is needed. They also
// follow the manual's links.
package architecture
