#include "unwind/cfi/entry.h"

#include <dwarf.h>

/* These limits bound the work of one lookup, and far exceed what compilers emit. */
enum { MAX_CIE_SIZE = 1024, MAX_FDE_SIZE = 1 << 20, MAX_AUGMENTATION_LETTERS = 8 };

enum { POINTER_FORMAT = 0x0f, POINTER_BASE = 0x70 };

struct entry {
	struct reader body; /* after the id */
	bool is_cie;
	uint64_t cie_offset;
};

static uint64_t read_number(struct reader *reader, uint8_t format, size_t word_size)
{
	switch (format) {
	case DW_EH_PE_sdata4:
		return (int32_t)reader_read_u32(reader);
	case DW_EH_PE_absptr:
		return word_size == 8 ? reader_read_u64(reader) : reader_read_u32(reader);
	case DW_EH_PE_uleb128:
		return reader_read_uleb(reader);
	case DW_EH_PE_udata2:
		return reader_read_u16(reader);
	case DW_EH_PE_udata4:
		return reader_read_u32(reader);
	case DW_EH_PE_sleb128:
		return reader_read_sleb(reader);
	case DW_EH_PE_sdata2:
		return (int16_t)reader_read_u16(reader);
	case DW_EH_PE_udata8:
	case DW_EH_PE_sdata8:
		return reader_read_u64(reader);
	default:
		reader_fail(reader);
		return 0;
	}
}

uint64_t cfi_read_pointer(const struct cfi_section *section, struct reader *reader,
			  uint8_t encoding)
{
	if (reader->failed)
		return 0;

	uint64_t field_address = section->address + (reader->at - section->bytes);
	uint64_t base = 0;

	switch (encoding & POINTER_BASE) {
	case DW_EH_PE_absptr:
		break;
	case DW_EH_PE_pcrel:
		base = field_address;
		break;
	case DW_EH_PE_datarel:
		base = section->address;
		break;
	case DW_EH_PE_aligned:
		reader_read_bytes(reader, -field_address % section->word_size);
		break;
	default:
		reader_fail(reader);
	}

	uint64_t pointer =
		base + read_number(reader, encoding & POINTER_FORMAT, section->word_size);

	return section->word_size == 8 ? pointer : (uint32_t)pointer;
}

static struct reader read_entry_bytes(const struct cfi_section *section, uint64_t offset,
				      bool *is_64_bit)
{
	struct reader reader = reader_make(section->bytes, section->size);

	reader_read_bytes(&reader, offset);

	uint64_t length = reader_read_u32(&reader);

	*is_64_bit = length == UINT32_MAX;
	if (*is_64_bit)
		length = reader_read_u64(&reader);
	return reader_read_slice(&reader, length);
}

uint64_t cfi_find_next_entry(const struct cfi_section *section, uint64_t offset)
{
	bool is_64_bit;
	struct reader bytes = read_entry_bytes(section, offset, &is_64_bit);

	return bytes.failed ? section->size : (uint64_t)(bytes.end - section->bytes);
}

static bool read_entry(const struct cfi_section *section, uint64_t offset, struct entry *entry)
{
	bool is_64_bit;

	entry->body = read_entry_bytes(section, offset, &is_64_bit);
	if (entry->body.failed)
		return false;

	uint64_t id_offset = entry->body.at - section->bytes;

	if (section->is_debug_frame) {
		entry->cie_offset =
			is_64_bit ? reader_read_u64(&entry->body) : reader_read_u32(&entry->body);
		entry->is_cie = entry->cie_offset == (is_64_bit ? UINT64_MAX : UINT32_MAX);
	} else {
		entry->cie_offset = id_offset - reader_read_u32(&entry->body);
		entry->is_cie = entry->cie_offset == id_offset;
	}
	return !entry->body.failed &&
	       reader_get_remaining(&entry->body) <= (entry->is_cie ? MAX_CIE_SIZE : MAX_FDE_SIZE);
}

static bool parse_augmentation(const struct cfi_section *section, const char *letters,
			       struct reader *body, struct cie *cie)
{
	struct reader data = reader_make(nullptr, 0);

	cie->has_augmentation_data = *letters == 'z';
	if (cie->has_augmentation_data)
		data = reader_read_slice(body, reader_read_uleb(body));
	for (int i = cie->has_augmentation_data; letters[i]; i++) {
		if (i == MAX_AUGMENTATION_LETTERS)
			return false;
		switch (letters[i]) {
		case 'R':
			cie->pointer_encoding = reader_read_u8(&data);
			break;
		case 'S':
			cie->is_signal_frame = true;
			break;
		case 'P': /* the personality routine */
			if (!reader_get_remaining(&data))
				return false;
			cfi_read_pointer(section, &data, reader_read_u8(&data));
			break;
		case 'L': /* the encoding of exception tables */
			reader_read_u8(&data);
			break;
		case 'B': /* arm64: the other signing key */
		case 'G': /* arm64: a tagged stack frame */
			break;
		default:
			return cie->has_augmentation_data && !data.failed;
		}
	}
	return !data.failed;
}

static bool parse_cie(const struct cfi_section *section, uint64_t offset, struct cie *cie)
{
	struct entry entry;
	struct reader *body = &entry.body;

	*cie = (struct cie){.pointer_encoding = DW_EH_PE_absptr};
	if (!read_entry(section, offset, &entry) || !entry.is_cie)
		return false;

	uint8_t version = reader_read_u8(body);
	const char *augmentation = reader_read_string(body);

	if (version != 1 && version != 3 && version != 4)
		return false;
	/* The sizes of an address and of a segment selector. */
	if (version == 4 && (reader_read_u8(body) != section->word_size || reader_read_u8(body)))
		return false;
	cie->code_alignment = reader_read_uleb(body);
	cie->data_alignment = reader_read_sleb(body);
	cie->return_register = version == 1 ? reader_read_u8(body) : reader_read_uleb(body);
	if (!parse_augmentation(section, augmentation, body, cie) || body->failed)
		return false;
	cie->program = *body;
	cie->source = section->bytes + offset;
	return true;
}

bool fde_parse(const struct cfi_section *section, uint64_t offset, struct fde *fde)
{
	struct entry entry;
	struct reader *body = &entry.body;

	if (!read_entry(section, offset, &entry) || entry.is_cie ||
	    entry.cie_offset >= section->size)
		return false;
	if (fde->cie.source != section->bytes + entry.cie_offset &&
	    !parse_cie(section, entry.cie_offset, &fde->cie))
		return false;
	fde->section = section;
	fde->start = cfi_read_pointer(section, body, fde->cie.pointer_encoding);
	fde->size =
		read_number(body, fde->cie.pointer_encoding & POINTER_FORMAT, section->word_size);
	if (fde->cie.has_augmentation_data)
		reader_read_bytes(body, reader_read_uleb(body));
	fde->program = *body;
	return !body->failed;
}
