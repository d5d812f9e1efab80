// Package fuzz has the targets that need a whole broker or table. Its run script fuzzes those and every other.
package fuzz
