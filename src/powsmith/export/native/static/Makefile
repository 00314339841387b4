# `make` builds the library and an example. For another machine, name its tools: make CC=... AR=...
CFLAGS ?= -O2
PIC ?= -fPIC
OBJECTS = search.o scalar-search.o scalar-digest.o
@cpu@OBJECTS += vectors.o
@gpu@TEXTS = @texts@
@gpu@ifneq ($(OS),Windows_NT)
@gpu@LDLIBS += -ldl
@gpu@endif

all: lib@name@.a example

lib@name@.a: $(OBJECTS)
	rm -f $@
	$(AR) rcs $@ $(OBJECTS)

example: example.c @name@.h lib@name@.a
	$(CC) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -o $@ example.c lib@name@.a $(LDLIBS)

search.o: @name@.h back-end.h kernel-facts.h kernel-layout.h
@gpu@search.o: gpu-driver.h $(TEXTS)

%.o: %.c
	$(CC) $(CPPFLAGS) $(CFLAGS) $(PIC) -c -o $@ $<

@cpu@%.o: %.S
@cpu@	$(CC) $(CPPFLAGS) $(CFLAGS) -c -o $@ $<
@gpu@# A kernel's text as a C string, so that the library needs no file at run time.
@gpu@%.inc: %.@suffix@
@gpu@	tr -d '\r' < $< | sed -e 's/["\\]/\\&/g' -e 's/.*/"&\\n"/' > $@

clean:
	rm -f $(OBJECTS) lib@name@.a example example.exe
@gpu@	rm -f $(TEXTS)

.PHONY: all clean
.DELETE_ON_ERROR:
