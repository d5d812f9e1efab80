package certs

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/ed25519"
	"crypto/pbkdf2"
	"crypto/sha1"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"testing"
)

// sealedKey encrypts a key as openssl would, with one round and a salt and IV of zeros.
func sealedKey(key []byte, password string) []byte {
	der := func(value any) asn1.RawValue {
		data, _ := asn1.Marshal(value) // these types all encode
		return asn1.RawValue{FullBytes: data}
	}
	type algorithm = pkix.AlgorithmIdentifier
	zeros, padding := make([]byte, aes.BlockSize), aes.BlockSize-len(key)%aes.BlockSize
	secret, _ := pbkdf2.Key(sha1.New, password, zeros, 1, 16)
	block, _ := aes.NewCipher(secret)
	key = append(bytes.Clone(key), bytes.Repeat([]byte{byte(padding)}, padding)...)
	cipher.NewCBCEncrypter(block, zeros).CryptBlocks(key, key)
	scheme := []algorithm{
		{Algorithm: []int{1, 2, 840, 113549, 1, 5, 12}, Parameters: der([]any{zeros, 1})},
		{Algorithm: []int{2, 16, 840, 1, 101, 3, 4, 1, 2}, Parameters: der(zeros)},
	}
	return der([]any{algorithm{Algorithm: []int{1, 2, 840, 113549, 1, 5, 13}, Parameters: der(scheme)}, key}).FullBytes
}

func FuzzEncryptedKey(f *testing.F) {
	key, _ := x509.MarshalPKCS8PrivateKey(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)))
	if opened, err := decryptKey(sealedKey(key, "secret"), "secret"); err != nil || !bytes.Equal(opened, key) {
		f.Fatalf("the seed does not open: %v", err)
	}
	f.Add(sealedKey(key, "secret"))
	f.Fuzz(func(t *testing.T, der []byte) {
		if opened, err := decryptKey(bytes.Clone(der), "wrong"); err == nil {
			t.Fatalf("another password opens it as %x", opened)
		}
		if opened, err := decryptKey(bytes.Clone(der), "secret"); err == nil {
			if _, err := x509.ParsePKCS8PrivateKey(opened); err != nil {
				t.Fatal(err)
			}
		}
	})
}
