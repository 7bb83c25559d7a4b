/* banks.ld - QEMU's mps2-an500, a Cortex-M7, divided as a chip with tightly coupled memory would be. */
MEMORY {
    flash (rx) : ORIGIN = 0x00000000, LENGTH = 512K
    dtcm (rw) : ORIGIN = 0x20000000, LENGTH = 8K
    sram (rw) : ORIGIN = 0x20100000, LENGTH = 256K
    external (r) : ORIGIN = 0x60000000, LENGTH = 1M /* is programmed apart from this image */
}

ENTRY(reset)

SECTIONS {
    .text : { KEEP(*(.start)) *(.text .text.* .rodata .rodata.*) } > flash
    .ARM.exidx : { *(.ARM.exidx*) } > flash

    .dtcm (NOLOAD) : { *(.dtcm) } > dtcm
    stack_top = ORIGIN(dtcm) + LENGTH(dtcm);

    .data : { data_start = .; *(.data .data.*) data_end = .; } > sram AT > flash
    .bss : { *(.bss .bss.*) zeroed_end = .; } > sram
    data_image = LOADADDR(.data);

    slot_start = ORIGIN(external);
    slot_end = ORIGIN(external) + LENGTH(external);
}
