package option

import "fmt"

// AnyValue is the Automatic of an option whose value differs from guest to guest, such as a MAC address.
const AnyValue = `(?s).*`

// IsDefault reports whether a guest can have the exported value although nobody asked for it.
func (o *Option) IsDefault(exported any) bool {
	text := fmt.Sprint(exported)
	for _, usual := range []string{o.Implied, o.Default} {
		if usual != "" && fmt.Sprint(o.Export(usual)) == text {
			return true
		}
	}
	return o.Automatic != "" && compiled(o.Automatic).MatchString(text)
}
