/*
 * The Huffman stage of sequential JPEGs, in place of libjpeg-turbo's own, which takes two thirds of the time of loading
 * an image. This one takes a coefficient in one look-up, and only measures the blocks that lie outside the crop. The
 * coefficients are the same, and libjpeg does all the rest.
 */
#ifndef RF_STAGES_IMAGE_HUFFMAN_H
#define RF_STAGES_IMAGE_HUFFMAN_H

#include "base/bytes.h"

struct jpeg_decompress_struct;

/*
 * Call it between jpeg_start_decompress() and the first row, with the whole file as the source. The pixels wanted are
 * those from `left` up to `right`, at full scale. It does nothing to other kinds of JPEG, and fails as libjpeg does.
 */
void rfi_huffman_take_over(struct jpeg_decompress_struct *jpeg, size_t left, size_t right, bytes *memory);

#endif
