// Emulated kernels keep __shared__ arrays in dynamic thread-local storage. GCC's sanitizers guess that storage's bounds
// from a header that glibc does not write, and the leak check crashes on a bad guess.
extern "C" [[gnu::visibility("default")]] const char* __asan_default_options() { return "intercept_tls_get_addr=0"; }
extern "C" [[gnu::visibility("default")]] const char* __tsan_default_options() { return "intercept_tls_get_addr=0"; }

// With LOCPATH set, glibc's newlocale leaks its copy of that.
extern "C" [[gnu::visibility("default")]] const char* __lsan_default_suppressions() { return "leak:argz_add_sep\n"; }
