/* firmware.ld - code in internal flash, and the weights of every model in a second memory, as if in external flash.
 * The addresses are those of QEMU's mps2-an386, a Cortex-M4; --defsym before -T gives others. */
MEMORY {
    flash (rx) : ORIGIN = DEFINED(flash_origin) ? flash_origin : 0x00000000, LENGTH = 512K
    external (r) : ORIGIN = DEFINED(external_origin) ? external_origin : 0x21000000, LENGTH = 3M
    ram (rw) : ORIGIN = DEFINED(ram_origin) ? ram_origin : 0x20000000, LENGTH = 4M
}

ENTRY(reset)

SECTIONS {
    /* Before .rodata.*, which would otherwise take them. */
    .weights : { *(.rodata.*.weights) } > external

    .text : { KEEP(*(.start)) *(.text .text.* .rodata .rodata.* .srodata*) } > flash
    .ARM.exidx : { *(.ARM.exidx*) } > flash

    .data : { data_start = .; *(.data .data.* .sdata*) data_end = .; } > ram AT > flash
    .bss : { *(.sbss* .bss .bss.*) zeroed_end = .; } > ram
    data_image = LOADADDR(.data);
    stack_top = ORIGIN(ram) + LENGTH(ram);
}
