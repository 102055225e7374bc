# llama.cpp's "common" library serves only its own command-line tools and takes most of the compile time.
set(LLAMA_BUILD_COMMON OFF)
