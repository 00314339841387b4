/* The vector kernels. These few macros are all that differs between ELF, Mach-O and COFF.
 *
 * Each kernel is a leaf that takes `tasks` and `results`, keeps off the red zone and x18, and touches its
 * stack page by page. On x86-64 it has the System V convention, even on Windows.
 */
#if defined(__APPLE__)
#define SYMBOL(name) _##name
#define LABEL(name) L##name
#define HIDDEN(name) .private_extern name
#define CONSTANTS .const
#define PAGE_OF(label) label@PAGE
#define WITHIN_PAGE(label) label@PAGEOFF
#else
#define SYMBOL(name) name
#define LABEL(name) .L##name
#define PAGE_OF(label) label
#define WITHIN_PAGE(label) :lo12:label
#if defined(__ELF__)
#define HIDDEN(name) .hidden name; .type name, %function
#define CONSTANTS .section .rodata
	.section .note.GNU-stack, "", %progbits
#else
#define HIDDEN(name)
#define CONSTANTS .section .rdata, "dr"
#endif
#endif

@assembly@
