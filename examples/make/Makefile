# The digit classifier, for whatever CC and CFLAGS compile for.
CFLAGS ?= -O2

# Whatever includes digits.h depends on digits.o, which ampc writes last.
build/classify: ../digits/main.c ../digits/held_out.h build/digits.o
	$(CC) $(CFLAGS) $(LDFLAGS) -Ibuild $< build/digits.o -o $@

# The model's files need no list here: digits.d names all that ampc read, ONNX external data too.
# ampc-flags runs in the recipe because $(shell) would hide its failure.
build/digits.o: Makefile
	mkdir -p build
	target=$$(ampc-flags $(CC) $(CFLAGS)) && \
	ampc "../digits/digits.ir" --weights "../digits/digits.safetensors" --policy "../digits/policy.json" \
	    $$target -o $@ --depfile build/digits.d

-include build/digits.d

.PHONY: clean
clean:
	rm -rf build
