/* board.ld - QEMU's mps3-an547. Of a model's sections, it names only those that Zephyr's script for Cortex-M does. */
MEMORY {
    flash (rx) : ORIGIN = 0x00000000, LENGTH = 512K
    ram (rw) : ORIGIN = 0x20000000, LENGTH = 512K
}

ENTRY(reset)

SECTIONS {
    .text : { KEEP(*(.start)) *(.text .text.* .glue_7* .vfp11_veneer .v4_bx) *(.rodata .rodata.*) } > flash
    .ARM.exidx : { *(.ARM.exidx*) } > flash
    .data : { data_start = .; *(.data .data.*) data_end = .; } > ram AT > flash
    .bss : { *(.bss .bss.*) zeroed_end = .; } > ram
    data_image = LOADADDR(.data);
    stack_top = ORIGIN(ram) + LENGTH(ram);
    /DISCARD/ : { *(.ARM.attributes .comment .debug_* .note.GNU-stack .iplt .igot.plt .rel.iplt) }
}
